"""Plays one news feed against two sidecars, one with `Seen` and one without. See docs/feeds.md.

python benches/feed.py target/release
"""

import argparse
import json
import random
import subprocess
import tempfile
import time
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import count
from pathlib import Path

import banditd

STORIES = 200
NEW_STORIES_A_SECOND = 2
SLOTS = 20
PAGES_A_SECOND = 100
# A reader goes on to the next story with this chance, unless they have clicked on this one.
SCROLLS_ON = 0.75
# Each story's chance of a click, once seen, is drawn from this Beta distribution: 10% on average.
APPEAL = (1.0, 9.0)


class Feed:
    def __init__(self, binaries: Path, address: str, pid: int) -> None:
        self.banditctl = [str(binaries / "banditctl"), "--addr", address]
        self.client = banditd.Client(address, timeout=10)
        self.pid = pid
        self.expected_clicks = 0.0

    def ctl(self, line: str, text: str = "") -> None:
        command = [*self.banditctl, *line.split()]
        subprocess.run(command, input=text, text=True, check=True, stdout=subprocess.DEVNULL)

    def show_page(self, appeal: dict[str, float], reader: random.Random, sends_seen: bool) -> None:
        page = self.client.choose_top_k("feed", SLOTS, fallback=[])
        self.expected_clicks += chance_of_a_click([appeal[story.arm] for story in page])
        for story in page:
            if sends_seen:
                self.client.seen(story.id)
            if reader.random() < appeal[story.arm]:
                return self.client.report(story.id, 1)
            if reader.random() > SCROLLS_ON:
                return

    def megabytes(self) -> float:
        return int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(self.pid)])) / 1024


def chance_of_a_click(appeals: list[float]) -> float:
    chance = 0.0
    for appeal in reversed(appeals):
        chance = appeal + (1 - appeal) * SCROLLS_ON * chance
    return chance


@contextmanager
def sidecar(binaries: Path) -> Iterator[Feed]:
    with tempfile.TemporaryDirectory() as folder:
        address = f"unix:{folder}/socket"
        flags = ["--data-dir", f"{folder}/data", "--listen", address, "--log-level", "warn"]
        with subprocess.Popen([binaries / "banditd", *flags]) as process:
            try:
                while process.poll() is None and not Path(folder, "socket").exists():
                    time.sleep(0.05)
                feed = Feed(binaries, address, process.pid)
                with feed.client:
                    yield feed
            finally:
                process.terminate()


def play(feeds: dict[str, Feed], seconds: int, seed: int) -> None:
    world = random.Random(seed)
    news = ((f"story-{number}", world.betavariate(*APPEAL)) for number in count())
    stories = deque((next(news) for _ in range(STORIES)), maxlen=STORIES)
    began, best = time.monotonic(), 0.0
    for second in range(1, seconds + 1):
        stories.extend(next(news) for _ in range(NEW_STORIES_A_SECOND))
        appeal = dict(stories)
        best += chance_of_a_click(sorted(appeal.values(), reverse=True)[:SLOTS])
        listing = json.dumps([{"name": name, "payload": f"/news/{name}"} for name in appeal])
        for feed in feeds.values():
            feed.ctl("arm set feed --file -", listing)
        for page in range(1, PAGES_A_SECOND + 1):
            reader = world.random()
            for count_when, feed in feeds.items():
                feed.show_page(appeal, random.Random(reader), sends_seen=count_when == "seen")
            time.sleep(max(0, began + second - 1 + page / PAGES_A_SECOND - time.monotonic()))
        if second % 60 == 0:
            cells = [f"{second // 60} min", f"best possible {best / second:.1%}"]
            for count_when, feed in feeds.items():
                rate = feed.expected_clicks / second / PAGES_A_SECOND
                cells.append(f"{count_when} {rate:.1%}, {feed.megabytes():.1f} MB")
            print(" | ".join(cells), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description="Prints the share of pages with a click.")
    parser.add_argument("binaries", type=Path, help="the folder of banditd and banditctl")
    parser.add_argument("--seconds", type=int, default=600)
    parser.add_argument("--window", default="1m")
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    with ExitStack() as stack:
        feeds = {when: stack.enter_context(sidecar(args.binaries)) for when in ["chosen", "seen"]}
        for when, feed in feeds.items():
            feed.ctl(f"create feed --arms none --count-when {when} --window {args.window}")
        play(feeds, args.seconds, args.seed)


if __name__ == "__main__":
    main()
