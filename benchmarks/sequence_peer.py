"""RecTools's SASRec, for `benchmarks.sequence` to compare with.

    python benchmarks/sequence_peer.py PAST.csv LISTS.csv MINUTES

It runs under a Python that has RecTools, and imports nothing of the product's. It trains on the
rows of PAST.csv, which are in time order, and writes each user's best ten unseen items.
"""

import sys
from datetime import timedelta

import pandas as pd
from pytorch_lightning import Trainer, seed_everything
from rectools import Columns
from rectools.dataset import Dataset
from rectools.models import SASRecModel


def main(past_path: str, lists_path: str, minutes: str) -> None:
    """Train for `minutes`, and write the lists."""
    seed_everything(0, verbose=False)
    past = pd.read_csv(past_path, usecols=[Columns.User, Columns.Item])
    past[Columns.Weight] = 1.0
    past[Columns.Datetime] = pd.to_datetime(past.index, unit="s")  # keeps the order of ties
    dataset = Dataset.construct(past)

    def trainer() -> Trainer:
        # In float32, as it takes a third fewer steps in bfloat16.
        limit = timedelta(minutes=float(minutes))
        return Trainer(max_time=limit, accelerator="cpu", barebones=True)

    # Its defaults, 256 factors and a rate of 0.001, suit a GPU's hundreds of epochs.
    model = SASRecModel(
        n_factors=64,
        n_blocks=2,
        n_heads=2,
        session_max_len=100,
        dropout_rate=0.1,
        loss="softmax",
        lr=0.003,
        batch_size=32,
        get_trainer_func=trainer,
    )
    model.fit(dataset)
    print(f"RecTools finished {model.fit_trainer.current_epoch} epochs.")
    lists = model.recommend(past[Columns.User].unique(), dataset, k=10, filter_viewed=True)
    lists.to_csv(lists_path, index=False)


if __name__ == "__main__":
    main(*sys.argv[1:])
