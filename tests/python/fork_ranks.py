"""Like torchrun, but imports torch only once: fork_ranks.py RANKS PORT SCRIPT [ARGUMENTS]."""

import os
import runpy
import sys

import torch
import torch._dynamo  # which DistributedDataParallel imports, and which is slow


def run_rank(rank):
    os.environ["RANK"] = str(rank)
    torch.seed()  # or all ranks would draw the same numbers
    runpy.run_path(sys.argv[0], run_name="__main__")


ranks, port, *sys.argv = sys.argv[1:]
os.environ.update(WORLD_SIZE=ranks, MASTER_ADDR="127.0.0.1", MASTER_PORT=port)
torch.multiprocessing.start_processes(run_rank, nprocs=int(ranks), start_method="fork")
