"""Training settings. Each preset is what the shipped model of that name was made with."""

from dataclasses import dataclass, field

from dilo_backend.model.architecture import Architecture


@dataclass(frozen=True)
class TrainingConfig:
    size: Architecture = field(default_factory=Architecture)
    seed: int = 0
    epochs: int = 50
    encoder_epochs: int = 50
    batch_size: int = 64
    # Vertices drawn for each step's loss: a third gives nearly the same gradient at a third of the cost.
    loss_points: int = 512
    generator_rate: float = 1e-3
    code_rate: float = 5e-3
    encoder_rate: float = 3e-3
    # Sigma and lambda of equation 5. Codes are in the units of rotation matrices: this noise is half a degree.
    noise: float = 0.01
    penalty: float = 1e-5
    # Encoders see meshes turned by about this many radians, as registration only guesses the orientation.
    tilt: float = 0.15


PRESETS = {
    "body": TrainingConfig(),
    # Lids and lips need every vertex, and a squint is a hundredth of a limb's swing, so noise and steps are smaller.
    "face": TrainingConfig(
        Architecture(5000, parts=0, shape_size=96, deformation_size=56, width=128, encoder_width=192, examples=2048),
        epochs=10,
        encoder_epochs=20,
        generator_rate=5e-5,
        code_rate=5e-4,
        noise=0.001,
        penalty=1e-6,
    ),
}
