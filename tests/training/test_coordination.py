"""Agreement between two processes on loopback."""

import socket

from tests.support import finish, start


def test_hosts_agree_without_device_computation_and_with_bounded_keys():
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"127.0.0.1:{server.getsockname()[1]}"
    processes = [
        start([address, process_index], module="tests.training.coordination_host", no_proxy="127.0.0.1")
        for process_index in range(2)
    ]
    try:
        for process in processes:
            assert "key count: 4\n" in finish(process)
    finally:
        for process in processes:
            process.kill()
