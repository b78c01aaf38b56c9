// The main function of Catch2 2.x, compiled once for all the test programs.
#define CATCH_CONFIG_MAIN
#include <catch2/catch.hpp>
