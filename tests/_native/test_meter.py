"""Meters and the sampler's budget, with no agent around them."""

import time

import pytest

from jobmeter._native.sampler import Meter, Sampler
from jobmeter.cgroup.hierarchies import Hierarchy
from jobmeter.cgroup.readings import CPU_USAGE, MEMORY_USAGE, MEMORY_WINDOW_MAX, USABLE_CPUS
from jobmeter.export.plan import Plan
from jobmeter.model.readings import Reading
from jobmeter.model.sampling import Sampling
from jobmeter.model.series import JOB

UNIFIED = Hierarchy("/unused", ())
ENERGY = Reading("energy", "counter")
POWER = Reading("power", "instant")
HOTTEST = Reading("hottest", "peak")
CAP = Reading("cap", "setting")
SHOWN = (CPU_USAGE, MEMORY_USAGE, MEMORY_WINDOW_MAX, ENERGY, POWER, HOTTEST, CAP)


def new_sampler(**sampling):
    families = [JOB.series(reading.name, reading, "") for reading in SHOWN]
    return Sampler(Plan(families, USABLE_CPUS, [UNIFIED], Sampling(**sampling)))


def lines(sampler):
    return [line for line in sampler.render().decode().splitlines() if line[0] != "#"]


def cgroup_meter(sampler, directory, cpu_microseconds=0):
    directory.mkdir()
    (directory / "cpu.stat").write_text(f"usage_usec {cpu_microseconds}\n")
    (directory / "memory.current").write_text("10\n")
    meter = Meter(sampler)
    meter.attach(0, str(directory), directory.stat().st_ino)
    meter.refresh()
    return meter


def wait_for(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)


@pytest.fixture
def sampler():
    return new_sampler()


@pytest.mark.parametrize("counter", [ENERGY, CPU_USAGE], ids=lambda reading: reading.name)
def test_a_pushed_counter_is_the_total_of_the_whole_run(sampler, counter):
    earlier, later = Meter(sampler), Meter(sampler)
    earlier.push({counter: 100})
    later.absorb(earlier, same_cgroup=False)
    for pushed, shown in ((120, 120), (110, 120), (None, 120), (130, 130)):
        later.push({counter: pushed})
        assert later.get(counter) == shown


def test_a_counter_that_is_pushed_before_the_meters_are_joined_counts_once(sampler):
    earlier, later = Meter(sampler), Meter(sampler)
    earlier.push({ENERGY: 100})
    later.push({ENERGY: 120})
    later.absorb(earlier, same_cgroup=False)
    assert later.get(ENERGY) == 120


def test_the_counters_of_two_cgroups_add_up(sampler, tmp_path):
    earlier = cgroup_meter(sampler, tmp_path / "first", cpu_microseconds=5)
    later = cgroup_meter(sampler, tmp_path / "second", cpu_microseconds=1)
    later.absorb(earlier, same_cgroup=False)
    (tmp_path / "second/cpu.stat").write_text("usage_usec 2\n")
    sampler.read()
    assert later.get(CPU_USAGE) == 7000


@pytest.mark.parametrize("history", [True, False])
def test_a_finished_meter_takes_everything_but_instants(sampler, history):
    meter = Meter(sampler, history=history)
    meter.push({ENERGY: 1, POWER: 1, HOTTEST: 1, CAP: 9})
    meter.finish()
    meter.push({ENERGY: 2, POWER: 2, HOTTEST: 3, CAP: 4})
    assert [meter.get(reading) for reading in (ENERGY, POWER, HOTTEST, CAP)] == [2, None, 3, 4]


@pytest.mark.parametrize("between", ["tick", "push"])
@pytest.mark.parametrize("output", ["page", "figures"])
def test_usage_is_never_above_its_window_maximum(sampler, tmp_path, between, output):
    meter = cgroup_meter(sampler, tmp_path / "job")
    meter.label(0, b"")
    sampler.read()
    if between == "tick":
        (tmp_path / "job/memory.current").write_text("500\n")
        sampler.tick()
    else:
        meter.push({MEMORY_USAGE: 500})
    if output == "page":
        assert lines(sampler)[1:3] == ["memory_usage 500", "memory_window_max 500"]
    else:
        assert meter.figures()[1:3] == [500, 500]


def test_a_light_meter_shows_what_is_pushed_and_nothing_else(sampler):
    meter = Meter(sampler, history=False)
    meter.label(0, b'gpu="0"')
    meter.push({ENERGY: 7, MEMORY_USAGE: 3, CPU_USAGE: 1, USABLE_CPUS: 2}, sample=True)
    meter.refresh()
    sampler.tick()
    sampler.read()
    assert lines(sampler) == [
        'cpu_usage{gpu="0"} 1',
        'memory_usage{gpu="0"} 3',
        'energy{gpu="0"} 7',
    ]
    assert meter.figures() == [1, 3, None, 7, None, None, None]


def test_a_light_meter_refuses_what_needs_a_history(sampler, tmp_path):
    light, full = Meter(sampler, history=False), Meter(sampler)
    for call in (
        light.history,
        lambda: light.attach(0, str(tmp_path), tmp_path.stat().st_ino),
        lambda: light.absorb(full, same_cgroup=False),
        lambda: full.absorb(light, same_cgroup=False),
    ):
        with pytest.raises(ValueError, match="without history"):
            call()


def test_a_reading_outside_the_plan_has_no_value(sampler):
    meter, unplanned = Meter(sampler), Reading("unplanned")
    meter.push({unplanned: 1})
    assert meter.get(unplanned) is None


def test_demand_is_zero_only_while_the_sampler_sleeps(tmp_path):
    sampler = new_sampler(interval=0.01, budget=1)
    sampler.start()
    assert sampler.demand == 0
    meter = cgroup_meter(sampler, tmp_path / "job")
    meter.set_pace(dormant=False)
    wait_for(lambda: sampler.ticks > 16)
    assert 1e-6 / 0.01 < sampler.demand < 0.5  # a tick's system calls take over a microsecond
    meter.set_pace(dormant=True)
    wait_for(lambda: sampler.demand == 0)


def test_a_budget_replaces_the_plans_and_zero_gives_the_longest_interval(tmp_path):
    sampler = new_sampler(interval=0.01, budget=1e-9)
    sampler.set_budget(1)
    sampler.start()
    meter = cgroup_meter(sampler, tmp_path / "job")
    meter.set_pace(dormant=False)
    wait_for(lambda: sampler.ticks > 3)
    assert sampler.interval == 0.01
    sampler.set_budget(0)
    wait_for(lambda: sampler.interval > 0.01)
    assert sampler.interval == pytest.approx(10, abs=0.011)
    assert sampler.demand > 1e-8 / 0.01  # still that of the plan's interval


def test_lines_keep_the_order_of_their_meters_as_labels_come_and_go(sampler):
    meters = [Meter(sampler, history=n % 2) for n in range(5)]
    for n in (3, 0, 4, 2, 1):
        meters[n].push({CAP: n})
        meters[n].label(0, b'name="old"')
    meters[0].label(0, b'name="new"')
    meters[3].label(0, None)
    del meters[2]
    assert lines(sampler) == ['cap{name="new"} 0', 'cap{name="old"} 1', 'cap{name="old"} 4']
    with pytest.raises(IndexError):
        meters[0].label(1, b"")


def test_a_page_is_whole_whether_it_grows_stays_or_shrinks():
    sampler, meters = new_sampler(), []
    for count in (0, 1, 500, 500, 510, 3, 0, 2):
        del meters[count:]
        while len(meters) < count:
            meters.append(Meter(sampler, history=False))
            meters[-1].label(0, b'n="%d"' % len(meters))
            meters[-1].push({CAP: len(meters)})
        assert lines(sampler) == [f'cap{{n="{n}"}} {n}' for n in range(1, count + 1)]
