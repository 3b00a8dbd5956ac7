"""The generated library `kite`: 200 C++ files built with CMake. Each night changes one file."""

import random

from measure import Bench
from projects import MACRO

# With `version.cpp` and the program, there are 200 files.
MODULES = 198

CMAKE = """\
cmake_minimum_required(VERSION 3.16)
project(kite VERSION 6.2.0 LANGUAGES CXX)
include(GNUInstallDirs)
set(CMAKE_CXX_STANDARD 17)

add_library(kite SHARED src/version.cpp SOURCES)
set_target_properties(kite PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 6
    CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
target_include_directories(kite PRIVATE . PUBLIC
    $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)
add_executable(kite-info src/info.cpp)
target_link_libraries(kite-info kite)
configure_file(kite.pc.in kite.pc @ONLY)

install(TARGETS kite EXPORT kite-config)
install(TARGETS kite-info)
install(EXPORT kite-config NAMESPACE kite:: DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/kite)
install(DIRECTORY include/ TYPE INCLUDE)
install(FILES ${PROJECT_BINARY_DIR}/kite.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
"""

FIXED_FILES = {
    "LICENSE": "Copyright 2000 GPU Team\n\nAnyone may use this for any purpose.\n",
    "versions.hpp": f"#define {MACRO} 1\n",
    "kite.pc.in": """\
Name: kite
Description: Queues for a GPU
Version: @PROJECT_VERSION@
Libs: -L@CMAKE_INSTALL_FULL_LIBDIR@ -lkite
Cflags: -I@CMAKE_INSTALL_FULL_INCLUDEDIR@
""",
    "include/kite/kite.hpp": """\
#pragma once
#define KITE_API __attribute__((visibility("default")))
namespace kite { KITE_API long build_number(); }
""",
    "src/version.cpp": f"""\
#include <kite/kite.hpp>
#include "versions.hpp"
long kite::build_number() {{ return {MACRO}; }}
""",
    "src/info.cpp": """\
#include <cstdio>
#include <kite/kite.hpp>
int main() { std::printf("build %ld\\n", kite::build_number()); }
""",
}

HEADER = """\
#pragma once
#include <map>
#include <string>
#include <vector>
#include <kite/kite.hpp>

namespace kite {{
struct Packet{n} {{ std::string name; {kind} size; int priority; }};

class KITE_API Queue{n} {{
public:
    void submit(const std::string &name, {kind} size, int priority);
    std::vector<Packet{n}> drain(std::size_t most);
    std::string describe() const;
    static long limit();

private:
    std::vector<Packet{n}> waiting_;
    std::map<std::string, {kind}> totals_;
}};
}}
"""

SOURCE = """\
#include <algorithm>
#include <sstream>
#include <stdexcept>
#include <kite/queue{n}.hpp>
#include <kite/queue{other}.hpp>

namespace kite {{
long Queue{n}::limit() {{ return {limit}; }}

void Queue{n}::submit(const std::string &name, {kind} size, int priority) {{
    if (static_cast<long>(waiting_.size()) >= limit() + Queue{other}::limit())
        throw std::length_error("queue {n} is full at " + name);
    waiting_.push_back({{name, size, priority}});
    totals_[name] += size;
}}

std::vector<Packet{n}> Queue{n}::drain(std::size_t most) {{
    std::sort(waiting_.begin(), waiting_.end(),
              [](const auto &a, const auto &b) {{ return a.{order} > b.{order}; }});
    auto end = waiting_.begin() + std::min(most, waiting_.size());
    std::vector<Packet{n}> taken(waiting_.begin(), end);
    waiting_.erase(waiting_.begin(), end);
    return taken;
}}

std::string Queue{n}::describe() const {{
    std::ostringstream text;
    for (const auto &[name, total] : totals_) text << name << ": " << total * {factor} << '\\n';
    return text.str();
}}
}}
"""


def module(number: int, night: int = 0) -> dict[str, str]:
    rng = random.Random(number)
    values = {
        "n": number,
        "other": rng.randrange(MODULES),
        "kind": rng.choice(["long", "double", "unsigned", "float"]),
        "order": rng.choice(["name", "size", "priority"]),
        "factor": rng.randrange(2, 100),
        "limit": rng.randrange(1000) + night,
    }
    return {
        f"include/kite/queue{number}.hpp": HEADER.format(**values),
        f"src/queue{number}.cpp": SOURCE.format(**values),
    }


def write(bench: Bench, directory: str) -> None:
    sources = " ".join(f"src/queue{number}.cpp" for number in range(MODULES))
    files = FIXED_FILES | {"CMakeLists.txt": CMAKE.replace("SOURCES", sources)}
    for number in range(MODULES):
        files |= module(number)
    for name, text in files.items():
        bench.write(f"{directory}/{name}", text)


def change(bench: Bench, directory: str, night: int) -> None:
    """Changes one function to return a value that it has not returned on any earlier night."""
    number = night * 37 % MODULES
    source = f"src/queue{number}.cpp"
    bench.write(f"{directory}/{source}", module(number, night)[source])
