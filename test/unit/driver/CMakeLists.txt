tenon_unit_test(tenon_driver_test PCH core LINK tenon_harness SOURCES CompareTest.cpp)
