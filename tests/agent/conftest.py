from tests.boards.conftest import phone, real_phone, sshd, tools
from tests.opencl.drivers import customise
from tests.program.conftest import network

__all__ = ["customise", "network", "phone", "real_phone", "sshd", "tools"]
