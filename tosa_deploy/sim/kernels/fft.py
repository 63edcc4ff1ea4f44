"""Two-dimensional Fourier transforms."""

import numpy as np

from tosa_deploy.sim.kernels.kernel_site import Compute, KernelSite, kernel
from tosa_deploy.sim.kernels.moves import for_each_sample
from tosa_deploy.sim.numerics import narrow
from tosa_deploy.spec.elements import Array


@kernel("FFT2D")
def fft(site: KernelSite) -> Compute:
    def compute(real: Array, imag: Array) -> list[Array]:
        samples = max(len(real), len(imag))
        real, imag = (for_each_sample(part, samples).astype(np.float64) for part in (real, imag))
        # The inverse is the forward transform with the two parts exchanged, before and after.
        parts = _transform(imag, real)[::-1] if site.attrs["inverse"] else _transform(real, imag)
        return [narrow(part, site.output.element) for part in parts]

    return compute


@kernel("RFFT2D")
def real_fft(site: KernelSite) -> Compute:
    width = site.output.shape[-1]
    return lambda x: [
        narrow(part[..., :width], site.output.element) for part in _transform(x.astype(np.float64))
    ]


def _transform(real: Array, imag: Array | None = None) -> tuple[Array, Array]:
    signal = np.zeros(real.shape, np.complex128)
    signal.real, signal.imag = real, 0 if imag is None else imag
    special = ~np.isfinite(signal)
    spectrum = np.fft.fft2(np.where(special, 0, signal))
    # Butterflies would turn infinities into NaNs that the specification's plain sum does not give.
    height, width = real.shape[-2:]
    for *image, y, x in np.argwhere(special):
        sums, value = spectrum[*image], signal[*image, y, x]
        if np.isnan(sums.real).all() and np.isnan(sums.imag).all():
            continue
        down, across = (
            (y * np.arange(height) % height / height)[:, None],
            x * np.arange(width) % width / width,
        )
        angle = 2 * np.pi * (down + across)
        sums.real += value.real * np.cos(angle) + value.imag * np.sin(angle)
        term = value.imag * np.cos(angle) - value.real * np.sin(angle)
        sums.imag += term if imag is not None else np.where((down % 0.5 > 0) | (across % 0.5 > 0), term, 0)
    return spectrum.real, spectrum.imag
