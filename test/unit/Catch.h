// Catch2, whether the system has version 2 or 3. Use Catch::Approx and Catch::Matchers::Equals or
// StartsWith or EndsWith, which both have.
#ifndef TENON_TEST_UNIT_CATCH_H
#define TENON_TEST_UNIT_CATCH_H

#if __has_include(<catch2/catch_all.hpp>)
#include <catch2/catch_all.hpp>
#else
#include <catch2/catch.hpp>
namespace Catch {
using Detail::Approx;
} // namespace Catch
#endif

#endif
