"""Train one network with timm's own loader and steps, from random weights, for gpu.sh to time."""

import click
import timm
import timm.data
import timm.optim
import torch

from cel_edge.system.parallel import thread_count
from cel_edge.training.settings import DEFAULT_BACKBONE


@click.command(help=__doc__)
@click.argument("data")
@click.option("--device", default="cuda")
@click.option("--epochs", default=3)
@click.option("--batch", default=32)
def main(data: str, device: str, epochs: int, batch: int) -> None:
    on_gpu = device == "cuda"
    images = timm.data.create_dataset("", data)
    # cel-edge keeps about a seventh of the images for validation, and takes no steps on those.
    images.reader.samples = [each for index, each in enumerate(images.reader.samples) if index % 7]
    loader = timm.data.create_loader(
        images,
        (3, 224, 224),
        batch,
        is_training=True,
        use_prefetcher=on_gpu,
        pin_memory=on_gpu,
        num_workers=thread_count(None),
    )
    network = timm.create_model(DEFAULT_BACKBONE, num_classes=len(images.reader.class_to_idx))
    network.to(device, memory_format=torch.channels_last)
    optimizer = timm.optim.create_optimizer_v2(network, "adamw", lr=4e-4)
    for _ in range(epochs):
        for pixels, labels in loader:
            with torch.autocast(device, torch.bfloat16, enabled=on_gpu):
                logits = network(pixels.contiguous(memory_format=torch.channels_last))
                loss = torch.nn.functional.cross_entropy(logits, labels)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
    print(f"Last loss: {loss.item():.3f}")


if __name__ == "__main__":
    main()
