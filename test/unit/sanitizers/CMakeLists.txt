# A sanitizer that finds nothing has proved something only if it does find these.

add_executable(tenon_faults EXCLUDE_FROM_ALL Faults.cpp)
target_compile_options(tenon_faults PRIVATE -O0 -Wall -Wextra)
target_link_libraries(tenon_faults PRIVATE Tenon::grad)
foreach(sanitizer address thread)
  tenon_sanitize(tenon_faults ${sanitizer} LIBRARIES tenon_runtime tenon_grad SOURCES Faults.cpp)
endforeach()

function(tenon_expect_report sanitizer fault report)
  add_test(NAME tenon_finds_${fault}
    COMMAND ${TENON_SANITIZED_LAUNCHER} $<TARGET_FILE:tenon_faults_${sanitizer}> ${fault})
  set_tests_properties(tenon_finds_${fault} PROPERTIES PASS_REGULAR_EXPRESSION ${report})
endfunction()

tenon_expect_report(address freed "AddressSanitizer: heap-use-after-free")
tenon_expect_report(address reset "AddressSanitizer: use-after-poison")
tenon_expect_report(address misaligned "runtime error: .*misaligned address")
tenon_expect_report(address leak "LeakSanitizer: detected memory leaks")
tenon_expect_report(thread race "ThreadSanitizer: data race")
set_tests_properties(tenon_finds_leak PROPERTIES
  SKIP_REGULAR_EXPRESSION "LeakSanitizer cannot run here")
