"""Datasets for DataLoader tests, in a module that spawned workers can import."""

import numpy as np


def expected_item(index):
    return np.arange(index + 1) * 3


class Troubled:
    def __init__(self, cached, tally):
        self.cached, self.tally = cached, tally

    def __len__(self):
        return 60

    def __getitem__(self, index):
        return self.cached.get_or_compute(str(index), lambda: self.tally.add(index) or expected_item(index))


class Counted:
    def __init__(self, tally):
        self.tally = tally

    def __len__(self):
        return 20

    def __getitem__(self, index):
        if index >= len(self):
            raise IndexError(index)
        self.tally.add(index)
        return {"ids": expected_item(index), "speaker": index % 3}


class Raising:
    def __init__(self, errors):
        self.errors = errors

    def __len__(self):
        return len(self.errors)

    def __getitem__(self, index):
        raise self.errors[index]
