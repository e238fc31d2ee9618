import pytest
from samples import write_set

timm = pytest.importorskip("timm", reason="needs the train extra")


@pytest.fixture(scope="session")
def small_set(tmp_path_factory):
    """84 clear images of 16 px. Do not change it."""
    return write_set(tmp_path_factory.mktemp("small-set"), 28, size=16, noise=8)


@pytest.fixture(scope="module")
def tiny_experts():
    """Experts of 32 px whose "pretrained" weights are seeded random ones, so that nothing is downloaded."""
    import torch

    from cel_edge.training import plan

    real = timm.create_model

    def create(name, pretrained=False, **arguments):
        if pretrained and "pretrained_cfg_overlay" not in arguments:
            torch.manual_seed(5)
            pretrained = False
        return real(name, pretrained=pretrained, **arguments)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(timm, "create_model", create)
        patch.setattr(plan, "_LARGEST_EXPERT", 32)
        yield
