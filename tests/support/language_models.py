"""Real small language models, served on loopback and on one thread each. All is kept in .tools."""

import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.support.processes import ROOT, free_port, program, server

HOME = ROOT / ".tools/language-models"
SMALL, LARGER = "smollm2-135m", "smollm2-360m"
REPOSITORIES = {SMALL: "HuggingFaceTB/SmolLM2-135M-Instruct", LARGER: "HuggingFaceTB/SmolLM2-360M-Instruct"}
CONVERTER = ["gguf==0.19.0", "huggingface_hub==2.8.0", "ml_dtypes==0.7.0", "safetensors==0.8.0"]
VISION = "HuggingFaceTB/SmolVLM-256M-Instruct"
TORCH = ["torch==2.13.0", "transformers==5.27.1", "pillow==13.0.0", "num2words==0.5.14"]
MODELFILE = '''FROM {weights}
TEMPLATE """{{{{ range .Messages }}}}<|im_start|>{{{{ .Role }}}}
{{{{ .Content }}}}<|im_end|>
{{{{ end }}}}<|im_start|>assistant
"""
PARAMETER num_ctx 4096
PARAMETER num_thread 1
'''


def obtain(what, *command):
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if done.returncode:
        pytest.skip(f"{what} could not be obtained: {done.stderr[-300:]}")


def _ollama():
    prefix = HOME / "ollama"
    if not (prefix / "bin/ollama").exists():
        source = ["--override-channels", "--channel", "conda-forge"]
        obtain("Ollama", program("micromamba"), "create", "-qy", "--prefix", prefix, *source, "ollama=0.24=cpu*")
    return prefix / "bin/ollama"


def weights(name, repository):
    file, python = HOME / f"{name}.gguf", HOME / "converter/bin/python"
    if not file.exists():
        partial = file.with_suffix(".partial")
        if not python.exists():
            obtain("Python's venv module", sys.executable, "-m", "venv", HOME / "converter")
        obtain("gguf", python, "-m", "pip", "install", "--quiet", *CONVERTER)
        obtain(repository, python, Path(__file__).with_name("to_gguf.py"), repository, partial)
        partial.rename(file)
    return file


@contextmanager
def language_models(folder):
    """The address at which both models answer until the block ends."""
    ollama, port = _ollama(), free_port()
    for name in REPOSITORIES:
        (folder / name).write_text(MODELFILE.format(weights=weights(name, REPOSITORIES[name])))
    environment = {
        "PATH": os.environ["PATH"],
        "HOME": str(HOME),
        "OLLAMA_HOST": f"127.0.0.1:{port}",
        "OLLAMA_NO_CLOUD": "1",
        "OLLAMA_KEEP_ALIVE": "-1",
    }
    with server([ollama, "serve"], port, folder / "ollama.log", env=environment):
        for name in REPOSITORIES:
            subprocess.run([ollama, "create", name, "-f", folder / name], env=environment, check=True)
        yield f"http://127.0.0.1:{port}/v1"


@contextmanager
def vision_model(folder):
    """The address at which SmolVLM answers until the block ends."""
    home, port = ROOT / ".tools/vision-model/venv", free_port()
    python = home / "bin/python"
    if not python.exists():
        obtain("Python's venv module", sys.executable, "-m", "venv", home)
    obtain("torch", python, "-m", "pip", "install", "--quiet", *TORCH)
    fetch = "import sys, huggingface_hub as hub; hub.snapshot_download(sys.argv[1], ignore_patterns='onnx/*')"
    obtain(VISION, python, "-c", fetch, VISION)
    command = [python, Path(__file__).with_name("serve_vision_model.py"), VISION, str(port)]
    with server(command, port, folder / "vision.log", env=os.environ | {"OMP_NUM_THREADS": "1"}):
        yield f"http://127.0.0.1:{port}/v1"
