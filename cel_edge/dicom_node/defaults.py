"""The node's default settings. The command reads them without the packages of the extra."""

HOST = "127.0.0.1"
PORT = 11112
AE_TITLE = "CEL_EDGE"
SPOOL_SIZE = 10.0  # gigabytes
