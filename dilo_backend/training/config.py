"""Training settings, and the presets that they start from."""

from dataclasses import dataclass, field, replace

from dilo_backend.model.architecture import Architecture, BindingSize

UP_AXES = ("auto", "z", "y", "-y", "-z", "x", "-x")
PRECISIONS = ("auto", "mixed", "full")


@dataclass(frozen=True)
class BindingConfig:
    """For the binding network, which is trained when the data set has rigged characters."""

    size: BindingSize = field(default_factory=BindingSize)
    # A shipped model or a file, whose network it starts from wherever their layers agree in size. Empty for none.
    start: str = "body"
    # It goes on learning for as long as it is given, since its samples never repeat.
    minutes: float = 200.0
    # If set, it ends sooner once it has taken this many steps.
    steps: int = 0
    # In each step. Zero suits the device.
    clouds: int = 0
    rate: float = 2e-3
    # bfloat16 on the CPU too, which is a third faster where the processor has it, and far slower where not.
    mixed: bool = False


@dataclass(frozen=True)
class TrainingConfig:
    size: Architecture = field(default_factory=Architecture)
    binding: BindingConfig = field(default_factory=BindingConfig)
    seed: int = 0
    epochs: int = 50
    encoder_epochs: int = 50
    # If set, the two stages share this much time equally, and the epochs are as many as fit.
    minutes: float = 0.0
    # Across all processes.
    batch_size: int = 64
    # Vertices drawn for each step's loss: a third gives nearly the same gradient at a third of the cost.
    loss_points: int = 512
    # Equation 8 over all pairs of those vertices, instead of one random partner each.
    exact_loss: bool = False
    # The losses as the paper writes them, without the position term and the roots.
    plain_loss: bool = False
    # Codes and the generator's last layers start from an analysis of the meshes, and not at random.
    warm_start: bool = True
    generator_rate: float = 1e-3
    code_rate: float = 5e-3
    encoder_rate: float = 3e-3
    # Rates rise over this share of a stage, and anneal along a cosine to the final rate.
    warm_up: float = 1 / 30
    final_rate: float = 0.0
    weight_decay: float = 0.01
    # Sigma and lambda of equation 5. Codes are in the units of rotation matrices: this noise is half a degree.
    noise: float = 0.01
    penalty: float = 1e-5
    # Encoders see meshes turned by about this many radians, as registration only guesses the orientation.
    tilt: float = 0.15
    # Real surfaces have clothes and hair that the template lacks.
    point_noise: float = 0.004
    # How far new identities stray from all mixes of the trained ones, for the keypoint encoder. One is as heads do.
    variety: float = 0.15
    # The paper's stage 2 trains the generator further. Left as it is, the learned codes keep their meaning.
    tune_generator: bool = False
    # Without it, the paper's ablation, encoders and generator learn together in one stage.
    latent_optimisation: bool = True
    # The share of the identities that is held out, unless some are named or the data set has its own split.
    validation: float = 0.1
    hold_out: tuple[str, ...] = ()
    up: str = "auto"
    # Mixed precision is bfloat16, and "auto" uses it on CUDA.
    precision: str = "auto"
    checkpoint_seconds: float = 60.0


ALL_VERTICES = 10**9
PAPER = TrainingConfig(
    Architecture(ALL_VERTICES, shape_size=256, deformation_size=128, encoder_points=2048, paper_networks=True),
    epochs=300,
    encoder_epochs=300,
    batch_size=6,
    loss_points=ALL_VERTICES,
    exact_loss=True,
    plain_loss=True,
    warm_start=False,
    generator_rate=1e-4,
    code_rate=3e-3,
    encoder_rate=4e-4,
    warm_up=0.0,
    final_rate=1e-5,
    weight_decay=0.0,
    noise=0.03,
    penalty=1e-6,
    tilt=0.0,
    point_noise=0.0,
    tune_generator=True,
)
# Where the paper's Table 4 differs from its first column.
TABLE_4 = {"smal": {"epochs": 200, "encoder_epochs": 200, "batch_size": 16}}
TABLE_4["coma"] = TABLE_4["smal"]

PRESETS = {
    "body": TrainingConfig(Architecture(keypoints=256)),
    # Lids and lips need every vertex, and a squint is a hundredth of a limb's swing, so noise and steps are smaller.
    "face": TrainingConfig(
        Architecture(
            5000,
            parts=0,
            shape_size=96,
            deformation_size=56,
            width=128,
            encoder_width=192,
            keypoints=384,
            examples=2048,
        ),
        epochs=10,
        encoder_epochs=20,
        generator_rate=5e-5,
        code_rate=5e-4,
        noise=0.001,
        penalty=1e-6,
        variety=1.0,
    ),
    "paper": PAPER,
    # The paper's networks, with what it takes to train them in minutes on a CPU.
    "paper-cpu": replace(
        PAPER,
        size=replace(PAPER.size, vertices=1536, encoder_points=128),
        epochs=30,
        encoder_epochs=10,
        batch_size=64,
        exact_loss=False,
        warm_start=True,
        generator_rate=5e-4,
        code_rate=1e-2,
        encoder_rate=3e-3,
        warm_up=1 / 30,
    ),
}
