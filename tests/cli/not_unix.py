"""
Run a script or a module as if on Windows: ``not_unix.py [-m] WHAT ARGUMENTS...``

What only Unix has is taken out of the standard library first.
"""

import os
import runpy
import shutil  # noqa: F401
import signal
import socket
import sys
import time
import types

# These two go by the platform's name, so they are set up while it is still true.
import filelock  # noqa: F401
from twisted.internet import selectreactor

selectreactor.install()
# These have other code for Windows, so their code for Unix keeps the whole of os.
for name, module in list(sys.modules.items()):
    if name.partition(".")[0] in ("filelock", "shutil") and hasattr(module, "os"):
        module.os = types.SimpleNamespace(**vars(os))

MODULES = """
    fcntl grp pty pwd readline resource syslog termios tty
    twisted.internet.process twisted.internet.unix twisted.scripts._twistd_unix
"""
NAMES = {
    os: """
        O_CLOEXEC O_DIRECTORY O_NOCTTY O_NOFOLLOW O_NONBLOCK O_PATH chown
        fchmod fchown fdatasync fork geteuid getgid getloadavg getuid killpg lockf
        memfd_create mkfifo posix_fadvise posix_fallocate pread preadv pwrite readv
        sched_getaffinity sendfile setsid setuid statvfs sysconf uname writev
    """,
    signal: "SIGALRM SIGHUP SIGKILL SIGPIPE SIGQUIT SIGUSR1 SIGUSR2 pthread_sigmask",
    socket: """
        AF_UNIX CMSG_LEN CMSG_SPACE IPV6_RECVPKTINFO MSG_DONTWAIT MSG_MORE SOCK_CLOEXEC
        SO_PEERCRED SO_REUSEPORT TCP_CORK TCP_INFO TCP_NOTSENT_LOWAT TCP_USER_TIMEOUT
    """,
    time: "clock_gettime tzset",
}


def missing(_):
    raise AttributeError("only Unix has this method")


sys.modules.update(dict.fromkeys(MODULES.split()))
for module, names in NAMES.items():
    for name in names.split():
        vars(module).pop(name, None)
socket.socket.sendmsg = socket.socket.recvmsg = property(missing)

if sys.argv[1] == "-m":
    del sys.argv[:2]
    runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
else:
    del sys.argv[0]
    runpy.run_path(sys.argv[0], run_name="__main__")
