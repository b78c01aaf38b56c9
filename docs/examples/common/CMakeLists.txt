# What the examples chat and transcribe share. On Debian: libicu-dev nlohmann-json3-dev pkgconf.
find_package(ICU REQUIRED COMPONENTS uc i18n)
find_package(nlohmann_json 3 REQUIRED)

add_library(common INTERFACE)
target_compile_features(common INTERFACE cxx_std_20)
target_include_directories(common INTERFACE .)
target_link_libraries(common INTERFACE ICU::uc ICU::i18n nlohmann_json::nlohmann_json)
