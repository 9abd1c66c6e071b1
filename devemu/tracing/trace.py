"""A launch's trace, as the user holds it."""

import os

import numpy as np

from devemu.tracing.recording import Recording


class Trace:
    """When each thread passed each phase of one launch, and each core ran each leaf."""

    def __init__(self, recording: Recording) -> None:
        self._recording = recording

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write it as Chrome trace JSON, which Perfetto opens."""
        from devemu.tracing.chrome import chrome_trace  # few runs need it

        with open(path, "w", encoding="ascii") as file:
            file.writelines(chrome_trace([self._recording]))

    def __repr__(self) -> str:
        return f"<Trace of {np.count_nonzero(self._recording.actors)} slices>"


def recording_of(trace: Trace) -> Recording:
    return trace._recording
