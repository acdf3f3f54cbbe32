import os


class Tally:
    """Counts events across processes, as lines in a file."""

    def __init__(self, path):
        self.path = path
        path.touch()

    def add(self, event="x"):
        fd = os.open(self.path, os.O_WRONLY | os.O_APPEND)
        os.write(fd, f"{event}\n".encode())
        os.close(fd)

    @property
    def events(self):
        return self.path.read_text().splitlines()
