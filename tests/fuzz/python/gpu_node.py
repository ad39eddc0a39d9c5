"""What the agent reads of GPUs: names, the driver's files, gres.conf, PBS's and a site's hook."""

import argparse
import os
import re
from contextlib import suppress

from jobmeter.collectors.gpu import mapping_reader, mapping_writer, owners, settings
from jobmeter.collectors.gpu.collector import sample_of
from jobmeter.collectors.gpu.inventory import Inventory
from jobmeter.collectors.gpu.nvidia import driver
from jobmeter.export import labels
from jobmeter.model import gpu_names
from jobmeter.model.gpus import Card, Slice
from jobmeter.schedulers.pbs import gpus
from jobmeter.schedulers.slurm.gres import Gres

SEEDS = [
    b"Model: \t\t NVIDIA A100\nGPU UUID: \t GPU-1a\nDevice Minor: \t 3\nGPU Excluded:\t No\n",
    b"config 1\ngpu3/gi1/access 21\ngpu3/gi1/ci0/access 22\n",
    b'OFFLOAD_DEVICES="1"\nCUDA_VISIBLE_DEVICES="GPU-0a,MIG-1b,MIG-GPU-1a/1/0,2"\n',
    b'{"mem": 1, "device_names": ["nvidia2", "nvidia-cap21", "mic0"]}',
    b"# kept by the hook\r\n123[4].server 1000\r\n\r\n12.3,77\n",
    b"(n1:ncpus=2:ngpus=1+n1[0]:mem=1gb)",
    b"00000000:B7:00.0,-,/dev/nvidia2,GPU-0A,2.11",
    b"4:memory:/pbs_jobs.service/jobid/2.node1\n0::/system.slice/slurmstepd.scope/job_1/step_0\n",
    b"nodename=DEFAULT gres=gpu:a100:no_consume:1(S:0),gpu:2,shard:8\nnodename=n[1-2]\n"
    b"nodename=n[1,3] name=gpu type=a100 file=/dev/nvidia[2-3]\n"
    b"name=gpu multiplefiles=/dev/nvidia3,/dev/nvidia-caps/nvidia-cap[21-22]\n",
    b"autodetect=nvml\nnodename=n1 autodetect=nvidia gres=gpu:a100:1\nname=gpu file=/dev/nvidia2",
]

_CARDS = (
    Card("0000:07:00.0", 2, "GPU-0a", "NVIDIA A100", 0),
    Card("0000:b7:00.0", 3, "GPU-1a", "NVIDIA A100", 1, (Slice(1, 0, "MIG-1b"),)),
)
_PARSERS = (gpu_names.uuid, gpu_names.device_file, gpu_names.pci_address, gpu_names.mapping_file)


def fuzz_one(data):
    text = data.decode("utf-8-sig", "replace")
    found = [parse(item) for item in gpu_names.split(text) for parse in _PARSERS]
    for parse in (gpus.parse_environment, gpus.parse_hook_data, _gres_devices, settings._order):
        with suppress(ValueError, argparse.ArgumentTypeError):
            found += parse(text)

    caps = driver.parse_mig_minors(text)
    card = driver.parse_information(text)
    for inventory in (Inventory((*_CARDS, card or Card()), caps), Inventory()):
        for gpu in filter(None, map(inventory.find, filter(None, found))):
            assert b"\n" not in labels.render(sample_of(gpu).labels)
            name = mapping_writer.file_name(gpu)
            assert name is None or gpu_names.mapping_file(name) == (
                "index",
                gpu.index,
                gpu.instance,
            )

    for jobids in (mapping_reader.parse(text), os.fsdecode(data).split(",")):
        lines = mapping_writer.render(jobids).split(b"\n")
        assert lines.pop() == b"" and len(set(lines)) == len(lines)
        assert all(re.fullmatch(rb'[^\s"\\]{1,256}', line) for line in lines)

    assert all(jobid in mapping_reader._spellings(jobid) for jobid in mapping_reader.parse(text))
    assert all(path and path[0] != "/" for path in owners.cgroups_around(data))


def _gres_devices(text):
    """slurm_node covers the files' syntax, so here a line is just words."""
    lines = [dict(word.partition("=")[::2] for word in line.split()) for line in text.split("\n")]
    return Gres(lines, lines, "n1").devices(_CARDS, is_before_2302=len(text) % 2)
