"""Whether the audit takes time in proportion to the number of images. DATA needs 50,000 training images."""

import logging
import statistics
import time

import click

from cel_edge.datasets import prepare_training, read_labelled


@click.command(help=__doc__)
@click.argument("data")
@click.option("--images", default=50_000, show_default=True, help="The larger size; the other is a tenth.")
def main(data: str, images: int) -> None:
    logging.getLogger("cel_edge").setLevel(logging.ERROR)
    samples = [sample for sample in read_labelled(data) if sample.split != "test"]
    print("| Images | Seconds | Microseconds an image |\n|--:|--:|--:|")
    for count in (images // 10, images):
        chosen = samples[:: max(1, len(samples) // count)][:count]
        times = []
        for _ in range(3):
            start = time.perf_counter()
            prepare_training(chosen, seed=0)
            times.append(time.perf_counter() - start)
        seconds = statistics.median(times)
        print(f"| {len(chosen):,} | {seconds:.2f} | {seconds / len(chosen) * 1e6:.0f} |", flush=True)


if __name__ == "__main__":
    main()
