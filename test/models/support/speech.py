"""Speech for the tests of models that listen."""

import json
from functools import partial

import numpy as np
from onnx_support import open_session
from pretrained import download, fetch

VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
PHONEMES = "ðə kwˈɪk bɹˈaʊn fˈɑːks dʒˈʌmps ˌoʊvɚ ðə lˈeɪzi dˈɑːɡ."  # noqa: RUF001


def speak(phonemes: str = PHONEMES, rate: int = 16000) -> np.ndarray:
    """A sentence, from Piper in ONNX Runtime."""
    from huggingface_hub import hf_hub_download

    with open(hf_hub_download("rhasspy/piper-voices", f"{VOICE}.json")) as file:
        voice = json.load(file)
    ids = np.array([voice["phoneme_id_map"][c] for c in f"^_{'_'.join(phonemes)}_$"]).T
    piper = open_session(fetch("piper", partial(download, "rhasspy/piper-voices", VOICE)))
    inputs = {
        "input": ids,
        "input_lengths": np.array([ids.size]),
        "scales": np.array([0, 1, 0], np.float32),
    }
    sound = piper.run(None, inputs)[0].ravel()
    times = np.arange(0, sound.size, voice["audio"]["sample_rate"] / rate)
    return np.interp(times, np.arange(sound.size), sound)
