"""Each kind of meter, and what `doctor` says of it."""

import pytest
from pytest import approx

from jobmeter.collectors.energy.division import MeterAccount, Stake
from jobmeter.collectors.energy.idle import IdleLevel

NODE = "jobmeter_node_energy_joules_total"


def counted(agent, seconds=3):
    before = agent.page().value(NODE)
    agent.wait(seconds, 1)
    return (agent.page().value(NODE) or 0) - (before or 0)


def started(start, node):
    return start(node, began=1_700_000_001)  # on a tick


@pytest.mark.parametrize(
    ("meters", "watts", "covers"),
    [
        ([{"watts": 350}], 350, "the whole node"),
        ([{"watts": 350, "inside": "."}], 350, "the whole node"),
        ([{"watts": 350}, {"watts": 90, "number": 4}], 350, "a part of the node"),
        (
            [
                {"watts": 500, "number": 1, "rail": "Module Power Socket 0"},
                {"watts": 100, "number": 2, "rail": "Grace Power Socket 0"},
                {"watts": 70, "number": 3, "rail": "CPU Power Socket 0"},
                {"watts": 400, "number": 4, "rail": "Module Power Socket 1"},
            ],
            900,
            "the processor and GPU modules",
        ),
        (
            [
                {"watts": 100, "number": 2, "rail": "Grace Power Socket 0"},
                {"watts": 1, "number": 3, "rail": "SysIO Power Socket 0"},
            ],
            100,
            "the processors",
        ),
    ],
)
def test_acpi(v2, start, meters, watts, covers):
    for meter in meters:
        v2.meters.acpi(**meter)
    assert counted(started(start, v2), 6) == 6 * watts
    assert f"energy meter acpi covers {covers}" in v2.command("doctor").stdout


def test_a_firmware_that_answers_zero_costs_only_its_own_meter(v2, start):
    v2.meters.acpi(0), v2.meters.rapl(0)
    agent = started(start, v2)
    v2.meters.rapl(900)
    assert counted(agent) == 900
    assert agent.page().value("jobmeter_collector_success", collector="energy") == 0
    assert "acpi cannot be read: the firmware answers 0 W" in v2.command("doctor").stdout


def test_crays_counter_gives_no_jump_at_a_reset(v2, start):
    v2.meters.cray(48_000_000)
    agent, gains = started(start, v2), []
    for joules in (48_001_500, 700, 2000):
        v2.meters.cray(joules)
        gains.append(counted(agent))
    assert gains == [1500, 0, 1300]


def test_rapl_is_not_used_where_the_gpu_counts_the_same_chip(v2, start):
    v2.meters.rapl(0), v2.write("sys/class/drm/renderD128/device/device", "0x74a0\n")
    assert started(start, v2).page().value(NODE) is None
    assert (
        "rapl is not used, since the GPUs' energy already includes" in v2.command("doctor").stdout
    )


def test_a_node_with_no_meter_loads_nothing(v2):
    v2.write("sys/class/hwmon/hwmon0/name", "coretemp\n")
    imports = v2.command("metrics", under=["env", "PYTHONPROFILEIMPORTTIME=1"]).stderr
    assert "energy.places" in imports
    assert "energy.collector" not in imports and "gpu.amd" not in imports


def test_on_a_meter_of_the_whole_node_a_gpus_energy_goes_to_its_holder():
    account = MeterAccount(idle=IdleLevel(300, 0))
    on_gpus, on_cpus = Stake(0.25, 1, gpu_joules=2000), Stake(0.5, 31)
    assert account.divide(2620, 1, 32, [on_gpus, on_cpus]) == ([2085, 460], 1)
    assert account.unattributed == 75
    # The GPU's counter is ahead of the meter.
    assert account.divide(500, 1, 32, [on_gpus, on_cpus]) == ([500, 0], 0.25)


def test_a_busy_node_is_not_taken_for_idle():
    level = IdleLevel()
    level.observe(700, load=1)
    assert level.watts == 350
    level.observe(180, load=0)
    for _ in range(100):
        level.observe(700, load=1)
    assert level.watts == approx(180)
