"""What a worker does once the function has raised."""

import contextlib
import pickle
import sys
import traceback

from .._channel import Channel, Reply
from .._errors import StaleError, is_refusal
from .wording import explain


class DivergedError(Exception):
    """This worker would compute other values than the first one, by which the variant was chosen."""

    def __init__(self, first: dict[str, str], own: dict[str, str]) -> None:
        differing = sorted(label for label in {*first, *own} if first.get(label) != own.get(label))
        super().__init__(
            f"the workers differ in {', '.join(differing[:5]) or 'their state'}, so their values cannot go into one "
            "dataset; seed what each one draws as it starts, make a timer or a folder inside the call, or name it in "
            "cache.build's ignore="
        )


class Replies:
    def __init__(self, channel: Channel, has_parent: bool) -> None:
        self.channel, self.owes_exception = channel, has_parent

    def for_error(self, error: Exception) -> Reply:
        """A parent in Python gets the first exception itself, with its traceback as a note."""
        if isinstance(error, StaleError | DivergedError):
            return {"fatal": str(error), "is_stale": isinstance(error, StaleError)}
        if is_refusal(error):
            return {"refusal": str(error)}
        reply: Reply = {"error": explain(error)}
        if self.owes_exception:
            with contextlib.suppress(Exception):  # Not every exception can be pickled.
                if sys.version_info >= (3, 11):
                    error.add_note(
                        "In a worker:\n" + "".join(traceback.format_tb(error.__traceback__)).rstrip()
                    )
                reply["raised"], self.owes_exception = pickle.dumps(error).hex(), False
        self.recover(error)
        return reply

    def recover(self, error: Exception) -> None:
        """Frees what the failed call held. After a fault on the GPU every later call would fail too, so that ends the
        worker, and the builder starts another."""
        traceback.clear_frames(error.__traceback__)
        if (torch := sys.modules.get("torch")) and torch.cuda.is_initialized():
            try:
                torch.cuda.synchronize()
                torch.cuda.empty_cache()
            except RuntimeError as fault:
                self.channel.exit(f"its GPU has failed ({_describe_fault(fault, error)})")


def _describe_fault(fault: RuntimeError, error: Exception) -> str:
    """A GPU reports a fault late, so the call may have ended with another error. Later lines are torch's advice."""
    summary = str(fault).partition("\n")[0]
    if summary in str(error):
        return explain(error, summary)
    return f"{type(fault).__name__}: {summary}, after {explain(error)}"
