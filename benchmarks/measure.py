"""Timing tools. The contenders take turns, so that a noisy minute affects them all alike."""

import os
import random
import re
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

ROUNDS = 5

# An argument that asks nothing of a page, but makes an address that forge has not remembered.
_NEW_ADDRESS = "utm_term="
_RANDOM_PAGE = """
math.randomseed(%d)
request = function()
  local query = "?page=" .. math.random(%d)
  if %s then query = query .. "&%s" .. math.random(1e9) end
  return wrk.format(nil, wrk.path .. query)
end
"""


class Sample(NamedTuple):
    value: float
    size: int = 0


def medians(*contenders: Callable[[], Sample], rounds: int = ROUNDS) -> list[Sample]:
    turns = [[contender() for contender in contenders] for _ in range(rounds)]
    return [
        Sample(statistics.median(sample.value for sample in samples), samples[0].size)
        for samples in zip(*turns, strict=True)
    ]


def run(command: list[str], env: dict[str, str] | None = None) -> Sample:
    started = time.perf_counter()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL, env=env)
    return Sample(time.perf_counter() - started)


def peak_memory(command: list[str]) -> Sample:
    """In MB. Polled, because the figure that `wait4` gives starts at this process's own size."""
    peak = Sample(0)
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            peak = max(peak, peak_memory_so_far(process.pid))
            time.sleep(0.01)
    assert process.returncode == 0
    return peak


def peak_memory_so_far(process_id: int) -> Sample:
    """In MB, or 0 once the process has ended. Linux only."""
    found = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process_id}/status").read_text())
    return Sample(int(found[1]) * 1024 / 1e6 if found else 0)


def cpu_so_far(process_id: int) -> Sample:
    """In seconds, of the process and its descendants, living or ended. Linux only."""
    folder = Path(f"/proc/{process_id}")
    fields = (folder / "stat").read_text().rpartition(")")[2].split()
    own = sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")  # from utime to cstime
    children = " ".join(path.read_text() for path in folder.glob("task/*/children")).split()
    return Sample(own + sum(cpu_so_far(int(child)).value for child in children))


def shell_output(script: str) -> Sample:
    """The time that a pipeline takes, and the size of what it writes."""
    started = time.perf_counter()
    size = subprocess.check_output(["bash", "-o", "pipefail", "-c", f"{script} | wc -c"])
    return Sample(time.perf_counter() - started, int(size))


def download(url: str) -> Sample:
    report = ["-w", "%{time_total} %{size_download}"]
    seconds, size = subprocess.check_output(
        ["curl", "-fsS", "-o", "/dev/null", *report, url]
    ).split()
    return Sample(float(seconds), int(size))


def render(url: str) -> Sample:
    """Like `download`, for a page that forge would otherwise answer from memory."""
    return download(f"{url}{'&' if '?' in url else '?'}{_NEW_ADDRESS}{random.randrange(10**9)}")


def requests_per_second(url: str, pages: int = 0, *, anew: bool = False) -> Sample:
    """With `pages`, each request asks for another of that many pages. `anew` is as in `render`."""
    with tempfile.NamedTemporaryFile("w", suffix=".lua") as script:
        if pages:
            seed = random.randrange(10**6)
            script.write(_RANDOM_PAGE % (seed, pages, str(anew).lower(), _NEW_ADDRESS))
            script.flush()
        options = ["-t1", "-c8", "-d4", "--timeout=30", "-s", script.name]
        report = subprocess.check_output(["wrk", *options, url], text=True)
    if "Non-2xx" in report or "Socket errors" in report:
        raise SystemExit(f"requests to {url} failed:\n{report}")
    return Sample(float(re.findall(r"Requests/sec:\s*(\S+)", report)[0]))


def duration(sample: Sample) -> str:
    return f"{sample.value:.2f} s" if sample.value >= 0.2 else f"{sample.value * 1000:.1f} ms"


def row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def faster(work: str, ours: Sample, peer: str, theirs: Sample, note: str = "") -> None:
    ratio = f"{theirs.value / ours.value:.2f}x as fast"
    row(work, duration(ours), f"{peer}: {duration(theirs)}", ratio + note)


def more_requests(work: str, ours: Sample, peer: str, theirs: Sample) -> None:
    rates = f"{ours.value:.0f} requests/s", f"{peer}: {theirs.value:.0f} requests/s"
    row(work, *rates, f"{ours.value / theirs.value:.2f}x as many")


def as_much_memory(work: str, ours: Sample, peer: str, theirs: Sample) -> None:
    ratio = f"{ours.value / theirs.value:.2f}x as much"
    row(work, f"{ours.value:.0f} MB", f"{peer}: {theirs.value:.0f} MB", ratio)


def share_of_time(work: str, ours: Sample, peer: str, theirs: Sample) -> None:
    ratio = f"{ours.value / theirs.value:.2f}x the time"
    row(work, duration(ours), f"{peer}: {duration(theirs)}", ratio)
