import re
from pathlib import Path

from setuptools import find_packages, setup

HERE = Path(__file__).parent
VOLUMES = ["SimpleITK>=2.4"]

setup(
    name="mmuda",
    version=re.findall(r'__version__ = "(.+)"', (HERE / "mmuda/__init__.py").read_text())[0],
    description="Unsupervised domain adaptation on mmsegmentation and mmengine",
    long_description=(HERE / "README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    license="Apache-2.0",
    python_requires=">=3.11,<3.15",  # onnxruntime has no wheel for 3.15.
    packages=[*find_packages(include=["mmuda", "mmuda.*"]), "mmuda.configs"],
    package_dir={"mmuda.configs": "configs"},
    package_data={"mmuda": ["py.typed"], "mmuda.configs": ["**/*.py", "**/*.md", "*.toml"]},
    include_package_data=False,
    install_requires=[
        "torch>=2.6",
        "torchvision>=0.21",
        "mmsegmentation==1.2.2",
        "mmengine==0.10.7",
        "mmcv-lite==2.1.0",  # mmsegmentation 1.2.2 refuses 2.2.0
        "ftfy",  # mmsegmentation imports ftfy and regex without declaring them
        "regex",
        "opencv-python",
        "numpy",
        "pillow",
        "tifffile",
        "imagecodecs",
        "rasterio",
        "scipy",
        "scikit-image",
        "scikit-learn",
        "joblib",
        "matplotlib",
        "timm>=1.0.15,<2",
        "huggingface_hub",
        "safetensors",
        "tensorboard",
        "tqdm",
        "filelock>=4.7",  # Its locks must not pass to forked loader workers.
        "pyyaml",
        "pycocotools",
        "onnx",
        "onnxscript",
        "onnxruntime",
    ],
    # The tests of --track need MLflow and Weights & Biases, and those of --model its libraries.
    extras_require={
        "volumes": VOLUMES,
        "dev": [
            *VOLUMES,
            "pydicom",
            "pytest",
            "pytest-xdist",
            "ruff",
            "mypy",
            "types-PyYAML",
            "types-protobuf",
            "mlflow-skinny",
            "alembic",
            "wandb",
            "segmentation-models-pytorch",
            "transformers",
            "mkdocs<2",
            "nbclient",
            "ipykernel",
        ],
    },
    entry_points={"console_scripts": ["mmuda = mmuda.cli:main"]},
)
