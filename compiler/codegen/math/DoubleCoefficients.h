// Written by fit_double_coefficients.py. Coefficients are lowest power first.
#pragma once

#include <cstdint>

namespace tenon::scalar::f64 {

/// expm1(x) = x + x^2 P(x). On [-0.347, 0.347], P is within 1.4e-18.
inline constexpr double expm1P[] = {0x1p-1,
                                    0x1.5555555555557p-3,
                                    0x1.5555555555556p-5,
                                    0x1.11111111100d3p-7,
                                    0x1.6c16c16c162cfp-10,
                                    0x1.a01a01abeccc3p-13,
                                    0x1.a01a01a6db488p-16,
                                    0x1.71de02225a2f3p-19,
                                    0x1.27e4db5bb725ap-22,
                                    0x1.af4e092e1705bp-26,
                                    0x1.1f7315649f2d7p-29};

/// log((1 + x) / (1 - x)) = 2x + 2x^3 / 3 + x^5 P(x^2). On [0, 0.0294], P is within 1.9e-18.
inline constexpr double logP[] = {0x1.999999999999ap-2, 0x1.2492492492522p-2, 0x1.c71c71c6ea903p-3,
                                  0x1.745d177aa4f0ep-3, 0x1.3b1395cbdf152p-3, 0x1.1118c93749c38p-3,
                                  0x1.df7c8211b283cp-4, 0x1.e03154927f8a6p-4};

/// cos(x) = 1 + x^2 P(x^2). On [0, 0.62], P is within 2.0e-19.
inline constexpr double cosP[] = {-0x1p-1,
                                  0x1.5555555555551p-5,
                                  -0x1.6c16c16c15d19p-10,
                                  0x1.a01a019dd582p-16,
                                  -0x1.27e4f8da8357ap-22,
                                  0x1.1eea7724feaf4p-29,
                                  -0x1.8ff51fb0679f6p-37};

/// sin(x) = x + x^3 P(x^2). On [0, 0.619], P is within 1.2e-20.
inline constexpr double sinP[] = {
    -0x1.5555555555555p-3,  0x1.111111111111p-7,   -0x1.a01a01a019914p-13, 0x1.71de3a545c308p-19,
    -0x1.ae64540b27247p-26, 0x1.612179050e235p-33, -0x1.ab1448a1391b9p-41};

/// asin(x) = x + x^3 P(x^2). On [0, 0.25], P is within 1.5e-17.
inline constexpr double asinP[] = {
    0x1.5555555555556p-3, 0x1.3333333332ecap-4, 0x1.6db6db6e31f13p-5, 0x1.f1c71c1db0623p-6,
    0x1.6e8bb1c8209a2p-6, 0x1.1c4d35cf95421p-6, 0x1.c9cf07674736ap-7, 0x1.782651caa6547p-7,
    0x1.52420b04b37bep-7, 0x1.65a9c4dfcf8b2p-8, 0x1.1d189408314eep-6, -0x1.e6aaa8a0a04ccp-7,
    0x1.d72b2bc8155f8p-6};

/// atan(x) = x + x^3 P(x^2). On [0, 1], P is within 5.0e-18.
inline constexpr double atanP[] = {
    -0x1.5555555555555p-2, 0x1.99999999998f9p-3, -0x1.249249248c7dap-3,  0x1.c71c71c472843p-4,
    -0x1.745d16f26d0a3p-4, 0x1.3b13aaf4aba4ap-4, -0x1.1110bfea8ed5ep-4,  0x1.e1dc0d7679adcp-5,
    -0x1.af00bd568a3d2p-5, 0x1.854a7b99af61dp-5, -0x1.60ebd1489b946p-5,  0x1.3d3f26d5ea7ffp-5,
    -0x1.147b2825d82f6p-5, 0x1.c3ac54a572735p-6, -0x1.4b974a27ac39fp-6,  0x1.a1fe88baf72d4p-7,
    -0x1.aef1a8e977bf8p-8, 0x1.57cc888719aap-9,  -0x1.8a2f3ae537bb1p-11, 0x1.1f0adb240a1fbp-13,
    -0x1.8d087295ab9f4p-17};

/// sinh(x) = x + x^3 P(x^2). On [0, 4], P is within 4.1e-20.
inline constexpr double sinhP[] = {
    0x1.5555555555555p-3,  0x1.111111111111p-7,   0x1.a01a01a01a1aep-13,
    0x1.71de3a555c421p-19, 0x1.ae645689bb04cp-26, 0x1.61245d7a2331ep-33,
    0x1.ae80d51c27f67p-41, 0x1.94c84002588cfp-49, 0x1.3c8f304ad4164p-57};

/// erf(x) = x + x P(x^2). On [0, 1], P is within 7.4e-18.
inline constexpr double erfP[] = {
    0x1.06eba8214db68p-3,  -0x1.812746b0379c1p-2,  0x1.ce2f21a040f66p-4,  -0x1.b82ce31203772p-6,
    0x1.565bccfa44156p-8,  -0x1.c02db0665e53dp-11, 0x1.f9a2be4f731a1p-14, -0x1.f4ca838adb73bp-17,
    0x1.b981d78881a5dp-20, -0x1.5c131500d3f88p-23, 0x1.d76af6ca49787p-27, -0x1.ac9585a44fe29p-31};

/// erfc(x) = exp(-x^2) P((x - 2) / (x + 2)). On [-0.333, 0.5], P is within 3.2e-17.
inline constexpr double erfcP[] = {
    0x1.058671b52c775p-2,   -0x1.b57034efd3f74p-2, 0x1.eeea7dc8a7bb2p-3,   -0x1.437f0b68c0663p-4,
    0x1.e9471591b7446p-9,   0x1.ca95ed532b303p-8,  -0x1.bc25a010847bep-11, -0x1.016b5e511a3fp-10,
    0x1.6d589c869e092p-15,  0x1.6dab5fdd60b62p-13, 0x1.ce62d05252d06p-16,  -0x1.cfbc05a3f041ap-16,
    -0x1.db57ed0f1c283p-17, 0x1.f322e0892648dp-20, 0x1.1640edd9e223dp-18,  -0x1.de7cb807e82ebp-23};

/// The first times an exponent is exact.
inline constexpr double ln2Parts[] = {0x1.62e42fefa4p-1, -0x1.8432a1b0e2634p-43};

/// Of pi / 2.
inline constexpr double quadrantParts[] = {0x1.921fb54442d18p+0, 0x1.1a62633145c07p-54,
                                           -0x1.f1976b7ed8fbcp-110};

/// The first three have 33 bits.
inline constexpr double shortQuadrantParts[] = {0x1.921fb544p+0, 0x1.0b4611a6p-34, 0x1.3198a2ep-69,
                                                0x1.b839a252049c1p-104};

/// The bits of 1 / (2 pi). The first word is the integer part.
inline constexpr uint64_t turnsPerRadian[] = {
    0x0000000000000000, 0x28be60db9391054a, 0x7f09d5f47d4d3770, 0x36d8a5664f10e410,
    0x7f9458eaf7aef158, 0x6dc91b8e909374b8, 0x01924bba82746487, 0x3f877ac72c4a69cf,
    0xba208d7d4baed121, 0x3a671c09ad17df90, 0x4e64758e60d4ce7d, 0x272117e2ef7e4a0e,
    0xc7fe25fff7816603, 0xfbcbc462d6829b47, 0xdb4d9fb3c9f2c26d, 0xd3d18fd9a797fa8b,
    0x5d49eeb1faf97c5e, 0xcf41ce7de294a4ba, 0x9afed7ec47e35742, 0x1580cc11bf1edaea};

} // namespace tenon::scalar::f64
