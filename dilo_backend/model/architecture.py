"""The sizes that rebuild a model's networks."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Architecture:
    # The most that the template may have; a model records how many it got.
    vertices: int = 1536
    # With no parts, the generator adds blend shapes instead of turning limbs.
    parts: int = 48
    shape_size: int = 64
    deformation_size: int = 80
    width: int = 256
    blocks: int = 3
    encoder_points: int = 256
    encoder_width: int = 256
    # The vertices that the keypoint encoder reads. With none, the PointNets encode every mesh, as in the paper.
    keypoints: int = 0
    # How many of the training set's deformation codes are kept, to tell likely poses from unlikely ones.
    examples: int = 8192
    # The paper's own networks have fixed layers: `parts`, `width`, `blocks` and `encoder_width` do not apply.
    paper_networks: bool = False
    # Without AdaIN, the paper's ablation, the shape code enters beside the deformation code.
    adain: bool = True

    @property
    def blends(self) -> bool:
        return not self.parts and not self.paper_networks

    @property
    def skins(self) -> bool:
        return bool(self.parts) and not self.paper_networks

    @property
    def joints(self) -> int:
        """Regions of a surface share at most three borders each, on average."""
        return 3 * self.parts


@dataclass(frozen=True)
class BindingSize:
    width: int = 128
    # The bones join the tokens for the later half of these.
    layers: int = 4
    point_width: int = 48
    # The patches that a whole character is seen as.
    tokens: int = 128
