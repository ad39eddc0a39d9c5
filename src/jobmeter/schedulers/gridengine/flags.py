"""The flags of the node side."""

from jobmeter.base.flags import directory_flag

SPOOL = directory_flag(
    "--gridengine.spool", "sge_execd's spool (default: from Grid Engine's configuration)"
)
