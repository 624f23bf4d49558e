from collections import defaultdict

import numpy as np
import pytest

from cs336_data.core.kernels import mix
from cs336_data.engine.exchange import hash_ranges, read_rows, write_rows
from cs336_data.engine.pool import InProcess
from cs336_data.engine.tasks import Done, Runner
from cs336_data.engine.work import WorkFolder
from cs336_data.steps.dedup.lines import find_repeats, spread_losers


@pytest.mark.parametrize("count", [0, 1])
def test_a_line_on_half_the_pages_loses_as_any_other_and_fills_no_task(tmp_path, count):
    rng, emitted, groups = np.random.default_rng(count), [], defaultdict(list)
    for shard in range(8):
        keys = mix((rng.integers(1, 3000, 1000) * (rng.random(1000) < 0.5)).astype(np.uint64))
        ranks, serials = rng.integers(0, 500, 1000, np.uint64) | 1, np.arange(1000, dtype=np.uint64) + 1000 * shard
        for key, rank, serial in zip(keys.tolist(), ranks.tolist(), serials.tolist(), strict=True):
            groups[key].append((rank, serial))
        (folder := tmp_path / str(shard)).mkdir()
        emitted.append(Done(folder, write_rows(folder, spread_losers(keys, ranks, serials))))
    ranges = hash_ranges(emitted, 1000)
    assert max(read_rows(emitted, keys).shape[1] for keys in ranges) < 1300
    runner = Runner(WorkFolder(tmp_path, tmp_path / ".owner"), InProcess())
    losers = runner.map("lines", find_repeats, [(emitted, keys, count) for keys in ranges])
    expected = [serial for group in groups.values() if len(group) > 1 for _, serial in sorted(group)[count:]]
    serials, stays = read_rows(losers, (0, 2**64 - 1), in_order=True)
    assert serials[stays == 0].tolist() == sorted(expected)
    last_copies = [min(group)[1] for group in groups.values() if len(group) > 1]
    assert serials[stays == 1].tolist() == sorted(last_copies * count)
