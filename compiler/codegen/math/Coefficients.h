// Written by fit_coefficients.py. Coefficients are lowest power first, and errors are relative.
#pragma once

namespace tenon::scalar {

/// exp(x) = 1 + x P(x) on [-0.347, 0.347], within 9.2e-08.
inline constexpr double expP[] = {0x1.fffff6p-1, 0x1.fffdc4p-2, 0x1.555a7ep-3, 0x1.573acep-5,
                                  0x1.0fa13cp-7};

/// expm1(x) = x + x^2 P(x) on [-0.347, 0.347], within 1.4e-08.
inline constexpr double expm1P[] = {0x1.fffffep-2, 0x1.5554b4p-3, 0x1.5556f2p-5, 0x1.122544p-7,
                                    0x1.6b9c54p-10};

/// log(1 + x) = x + x^2 P(x) on [-0.293, 0.414], within 3.0e-08.
inline constexpr double logP[] = {-0x1.fffffap-2, 0x1.5556f2p-2, -0x1.0004acp-2, 0x1.98d32ap-3,
                                  -0x1.535b18p-3, 0x1.317fa6p-3, -0x1.250e42p-3, 0x1.65f792p-4};

/// log2((1 + x) / (1 - x)) = x P(x^2) on [0, 0.172], within 4.2e-12.
inline constexpr double wideLog2P[] = {0x1.71547652bedf4p+1, 0x1.ec709d12b4328p-1,
                                       0x1.2777800269c12p-1, 0x1.a58d7b1056438p-2,
                                       0x1.5ce9688bc6eddp-2};

/// 2^x = 1 + x P(x) on [-0.5, 0.5], within 2.0e-09.
inline constexpr double wideExp2P[] = {0x1.62e430af273fbp-1,  0x1.ebfbdc3c313dbp-3,
                                       0x1.c6aee88e6bb27p-5,  0x1.3b2d4cf1338a3p-7,
                                       0x1.5f3e53012b9fdp-10, 0x1.41fbbc67b719cp-13};

/// cos(x) = 1 + x^2 P(x^2) on [0, 0.8], within 4.5e-08.
inline constexpr double cosP[] = {-0x1.ffffaap-2, 0x1.553cccp-5, -0x1.64043cp-10};

/// sin(x) = x + x^3 P(x^2) on [0, 0.8], within 4.6e-09.
inline constexpr double sinP[] = {-0x1.555544p-3, 0x1.1106aep-7, -0x1.990f92p-13};

/// tan(x) = x + x^3 P(x^2) on [0, 0.8], within 2.4e-08.
inline constexpr double tanP[] = {0x1.5554bcp-2, 0x1.1134dcp-3, 0x1.b49deap-5,
                                  0x1.96e93ep-6, 0x1.43805ap-9, 0x1.402f66p-7};

/// asin(x) = x + x^3 P(x^2) on [0, 0.5], within 4.9e-09.
inline constexpr double asinP[] = {0x1.5555c8p-3, 0x1.330204p-4, 0x1.747bb8p-5, 0x1.8c3e5p-6,
                                   0x1.595c6p-5};

/// atan(x) = x + x^3 P(x^2) on [0, 1], within 1.7e-08.
inline constexpr double atanP[] = {-0x1.5554dcp-2, 0x1.9978eep-3, -0x1.230ab2p-3, 0x1.b4dffep-4,
                                   -0x1.355464p-4, 0x1.61f8bcp-5, -0x1.0c262ap-6, 0x1.7ec704p-9};

/// sinh(x) = x + x^3 P(x^2) on [0, 2], within 4.5e-08.
inline constexpr double sinhP[] = {0x1.55552p-3, 0x1.1119b6p-7, 0x1.9e6618p-13, 0x1.930f84p-19};

/// erf(x) = 2y / (1 + y^2), y = (x + x^3 P(x^2)) / Q(x^2) on [0, 4], within 6.5e-08.
inline constexpr double erfP[] = {0x1.3a55c4p-2, 0x1.07a84ap-5, 0x1.72a8b8p-9};
inline constexpr double erfQ[] = {0x1.c5bf88p+0, 0x1.243508p-1, 0x1.7e784p-4, 0x1.ac229cp-7,
                                  0x1.d4480ap-13};

} // namespace tenon::scalar
