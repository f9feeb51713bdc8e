"""Makes and frees frames, code and threads as fast as it can, forks, and ends while daemon threads run native code."""

import hashlib
import os
import threading
import zlib


def descend(depth):
    return sum(descend(depth - 1) for _ in range(1)) + 1 if depth else 0


def churn(results, number):
    for round in range(600):
        space = {"descend": descend}
        exec(f"def f{round}(): return list(map(descend, [{round % 30}]))[0]", space)
        results[number] += space[f"f{round}"]()


def forever(data):
    while True:
        zlib.crc32(data), hashlib.md5(data)


results = [0] * 12
for first in range(0, len(results), 4):
    threads = [threading.Thread(target=churn, args=(results, first + number)) for number in range(1, 4)]
    [thread.start() for thread in threads], churn(results, first), [thread.join() for thread in threads]
if os.fork() == 0:
    churn(results, 0)
    os._exit(0)
print(sum(results), os.wait()[1])
for _ in range(2):
    threading.Thread(target=forever, args=(bytes(1 << 20),), daemon=True).start()
churn(results, 0)
