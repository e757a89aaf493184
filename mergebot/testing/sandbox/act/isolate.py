"""The first process in a job's namespaces: `isolate.py CHANNEL PORT COMMAND...`.

It brings loopback up, and hands the sandbox a socket that listens there, so that the job can reach the sandbox and
nothing else. It ends with the command, or when the sandbox closes the channel. The kernel then ends all that is left.
"""

import fcntl
import os
import socket
import struct
import sys
import threading

_SET_INTERFACE_FLAGS, _UP = 0x8914, 1


def main(descriptor: str, port: str, *command: str) -> None:
    channel = socket.socket(fileno=int(descriptor))
    channel.set_inheritable(False)
    with socket.socket() as control:
        fcntl.ioctl(control, _SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", _UP))
    with socket.create_server(("127.0.0.1", int(port))) as listener:
        socket.send_fds(channel, [b"."], [listener.fileno()])
    child = os.posix_spawn(command[0], command, os.environ)

    def end_when_told() -> None:
        try:
            channel.recv(1)
        finally:
            os._exit(1)

    threading.Thread(target=end_when_told, daemon=True).start()
    while (ended := os.wait())[0] != child:  # orphans come here too
        pass
    os._exit(1 if ended[1] else 0)


if __name__ == "__main__":
    main(*sys.argv[1:])
