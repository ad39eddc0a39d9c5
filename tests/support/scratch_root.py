"""A directory that stands in for a node's root, into which `rpm` really installs."""

import os
import re
import shlex
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

PACKAGING = Path(__file__).parents[2] / "packaging"
DIST = PACKAGING.with_name("dist")
LAUNCHER = "/usr/libexec/jobmeter/launcher"
ALICE = 2001
DAC_READ_SEARCH, SYS_PTRACE = 1 << 2, 1 << 19


def package(kind):
    built = sorted(DIST.glob(f"*.{kind}"), key=os.path.getmtime)
    assert built, f"run `make {kind}` first"
    return built[-1]


def output(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, **options)
    assert done.returncode == 0, f"{command}\n{done.stdout}{done.stderr}"
    return done.stdout


def with_libraries(*programs):
    """The paths of these programs of this machine, and of all that they load."""
    paths = [shutil.which(name, path="/usr/bin:/usr/sbin") or name for name in programs]
    return {*paths, *re.findall(r"(/\S+) \(0x", output("ldd", *paths))}


def capabilities(status):
    """The sets in the text of a /proc/PID/status, but for the bounding one."""
    sets = re.findall(r"^Cap(Inh|Prm|Eff|Amb):\s+(\w+)", status, re.MULTILINE)
    return {name: int(mask, 16) for name, mask in sets}


def holding(mask):
    return {"Prm": mask, "Eff": mask, "Inh": 0, "Amb": 0}


@contextmanager
def serving(scratch, user, *words, **options):
    """The /proc directory and the URL of a running agent."""
    command = scratch.command(user, *words, "--web.listen-address=127.0.0.1:0", **options)
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            log = ""
            while not (url := re.search(r'serving.* url="?([^ "\n]+)', log)):
                log += (line := process.stderr.readline())
                assert line, log
            yield Path(f"/proc/{process.pid}"), url[1]
        finally:
            process.kill()


class Scratch:
    def __init__(self, path):
        assert os.geteuid() == 0, "installing into a scratch root takes root"
        self.path = path
        for name in ("usr/bin", "usr/sbin", "usr/lib", "usr/lib64", "etc", "proc", "dev", "tmp"):
            (path / name).mkdir(parents=True)
        for name in ("bin", "sbin", "lib", "lib64"):
            (path / name).symlink_to(f"usr/{name}")
        path.chmod(0o755)
        (path / "tmp").chmod(0o1777)
        output("mknod", "-m", "666", path / "dev/null", "c", "1", "3")
        (path / "etc/passwd").write_text(f"root:x:0:0::/:\nalice:x:{ALICE}:{ALICE}::/:\n")
        (path / "etc/group").write_text(f"root:x:0:\nalice:x:{ALICE}:\n")

    def __truediv__(self, name):
        return self.path / str(name).lstrip("/")

    def borrow(self, *programs):
        for file in with_libraries(*programs):
            (self / file).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(file, self / file)

    def rpm(self, *arguments):
        """What rpm and the scriptlets print. No package database knows what the root holds."""
        command = ["rpm", f"--root={self.path}", "--dbpath=/var/lib/rpm", "--nodeps", *arguments]
        return output("sh", "-c", '"$@" 2>&1', "-", *command)

    def ids(self, user):
        lines = (self / "etc/passwd").read_text().splitlines()
        return next(line.split(":")[2:4] for line in lines if line.startswith(f"{user}:"))

    def command(self, user, *words, setpriv=(), cwd="/"):
        """A command line that runs `words` inside, with a /proc that only it sees."""
        uid, gid = self.ids(user)
        enter = ["unshare", f"--root={self.path}", f"--wd={cwd}"]
        if setpriv:
            enter += ["setpriv", f"--reuid={uid}", f"--regid={gid}", "--clear-groups", *setpriv]
        else:
            enter += [f"--setuid={uid}", f"--setgid={gid}"]
        mount = shlex.join(["mount", "--rbind", "/proc", str(self / "proc")])
        return ["unshare", "--mount", "sh", "-c", f'{mount} && exec "$@"', "-", *enter, *words]
