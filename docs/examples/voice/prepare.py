"""Writes detector.onnx, which has the interface of Silero's detector, and sound.wav into the
current folder."""

import wave

import numpy as np
import onnx

RATE = 16000

# The state is a running mean of the power, in which each new frame has the share 8000 / sr.
GRAPH = """
<ir_version: 8, opset_import: ["": 17]>
detector (float[batch, samples] input, float[batch, 1] state, int64 sr)
    => (float[batch, 1] output, float[batch, 1] stateN)
    <float half_rate = {8000}, float threshold = {0.005}> {
  squares = Mul (input, input)
  power = ReduceMean <axes = [1]> (squares)
  rate = Cast <to = 1> (sr)
  share = Div (half_rate, rate)
  change = Sub (power, state)
  step = Mul (share, change)
  stateN = Add (state, step)
  total = Add (stateN, threshold)
  output = Div (stateN, total)
}
"""


def write_sound() -> None:
    """Three seconds of faint noise, with a hum from 0.5 s to 1 s and from 2 s to the end."""
    time = np.arange(3 * RATE) / RATE
    phase = 2 * np.pi * (120 * time + 3 * np.sin(5 * time))
    hum = sum(np.sin(k * phase) / k for k in range(1, 20)) * (
        (abs(time - 0.75) < 0.25) | (time > 2)
    )
    samples = 0.2 * hum + np.random.default_rng(0).normal(0, 0.003, len(time))
    with wave.open("sound.wav", "wb") as file:
        file.setparams((1, 2, RATE, 0, "NONE", ""))
        file.writeframes((samples * 32767).astype("<i2").tobytes())


if __name__ == "__main__":
    onnx.save(onnx.parser.parse_model(GRAPH), "detector.onnx")
    write_sound()
