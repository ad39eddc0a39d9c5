"""slurmctld's page of scheduler statistics."""

from jobmeter.cluster.page_writer import PageWriter
from jobmeter.compat.slurm_snapshot import SlurmSnapshot, add_sdiag

# Each series of the scheduler page, with the line of sdiag that it repeats.
_SDIAG = {
    "agent_cnt": "Agent count",
    "agent_queue_size": "Agent queue size",
    "agent_thread_cnt": "Agent thread count",
    "server_thread_cnt": "Server thread count",
    "slurmdbd_queue_size": "DBD Agent queue size",
    "last_proc_req_start": "Data since",
    "sched_stats_timestamp": "sdiag output at",
    "sdiag_job_states_ts": "Job states ts",
    "sdiag_latency": "Latency for 1000 calls to gettimeofday()",
    **{
        f"sdiag_jobs_{what}": f"Jobs {what}"
        for what in ("canceled", "completed", "failed", "pending", "running", "started")
    },
    "sdiag_jobs_submitted": "Jobs submitted",
    "schedule_cycle_cnt": "main/Total cycles",
    "schedule_cycle_last": "main/Last cycle",
    "schedule_cycle_max": "main/Max cycle",
    "schedule_queue_len": "main/Last queue length",
    "sched_mean_cycle": "main/Mean cycle",
    "sched_mean_depth_cycle": "main/Mean depth cycle",
    "sched_exit_end": "main exit/End of job queue",
    "sched_exit_max_depth": "main exit/Hit default_queue_depth",
    "sched_exit_max_job_start": "main exit/Hit sched_max_job_start",
    "sched_exit_lic": "main exit/Blocked on licenses",
    "sched_exit_rpc_cnt": "main exit/Hit max_rpc_cnt",
    "sched_exit_timeout": "main exit/Timeout (max_sched_time)",
    "backfilled_jobs": "backfill/Total backfilled jobs (since last slurm start)",
    "last_backfilled_jobs": "backfill/Total backfilled jobs (since last stats cycle start)",
    "backfilled_het_jobs": "backfill/Total backfilled heterogeneous job components",
    "bf_active": "backfill/active",
    "bf_cycle_cnt": "backfill/Total cycles",
    "bf_when_last_cycle": "backfill/Last cycle when",
    "bf_cycle_last": "backfill/Last cycle",
    "bf_cycle_max": "backfill/Max cycle",
    "bf_mean_cycle": "backfill/Mean cycle",
    "bf_last_depth": "backfill/Last depth cycle",
    "bf_last_depth_try": "backfill/Last depth cycle (try sched)",
    "bf_depth_mean": "backfill/Depth Mean",
    "bf_try_depth_mean": "backfill/Depth Mean (try depth)",
    "bf_queue_len": "backfill/Last queue length",
    "bf_queue_len_mean": "backfill/Queue length mean",
    "bf_table_size": "backfill/Last table size",
    "bf_mean_table_sz": "backfill/Mean table size",
    "bf_exit_end": "backfill exit/End of job queue",
    "bf_exit_max_job_start": "backfill exit/Hit bf_max_job_start",
    "bf_exit_max_job_test": "backfill exit/Hit bf_max_job_test",
    "bf_exit_state_changed": "backfill exit/System state changed",
    "bf_exit_table_limit": "backfill exit/Hit table size limit (bf_node_space_size)",
    "bf_exit_timeout": "backfill exit/Timeout (bf_max_time)",
}


def scheduler_page(page: PageWriter, snapshot: SlurmSnapshot) -> None:
    add_sdiag(page, snapshot, "slurm_", _SDIAG)
