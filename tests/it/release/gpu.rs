//! CUDA, HIP and Fortran libraries, with the real compilers. No test needs a GPU.

use serde_json::{Value, json};

use super::cache::{assert_reproduces, cache};
use crate::support::Ran;
use crate::support::library::Library;

/// conda-forge's toolkit, which `tests/run` installs.
const CUDA: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/target/nvcc");

const CMAKE: &str = r#"cmake_minimum_required(VERSION 3.18)
project(tiny VERSION 1.0.0 DESCRIPTION "Counts on the GPU" LANGUAGES C CXX CUDA)
include(GNUInstallDirs)
include(CTest)
find_package(CUDAToolkit REQUIRED)
add_library(tiny SHARED tiny.c kernel.cu)
set_target_properties(tiny PROPERTIES SOVERSION 1)
target_link_libraries(tiny PUBLIC CUDA::cudart PRIVATE CUDA::cuda_driver)
add_test(NAME needs_a_gpu COMMAND false)
install(TARGETS tiny EXPORT targets)
install(FILES tiny.h TYPE INCLUDE)
install(EXPORT targets DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/tiny)
install(FILES tiny-config.cmake DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/tiny)
"#;

const CMAKE_PACKAGE: &str = "include(CMakeFindDependencyMacro)
find_dependency(CUDAToolkit)
include(${CMAKE_CURRENT_LIST_DIR}/targets.cmake)
";

const KERNEL: &str = r#"#include <cuda.h>
#if !defined(__CUDA_ARCH__) && !(defined(__OPTIMIZE__) && __SSP_STRONG__)
#error the host code lacks our flags
#endif
__global__ void store(int *result) { *result = 1; }
extern "C" int tiny_start(int *result) { store<<<1, 1>>>(result); return cuInit(0); }
extern "C" __host__ __device__ int tiny_side(void) {
#ifdef __CUDA_ARCH__
    return 100;
#else
    return 11;
#endif
}
"#;

/// Builds a stub of the CUDA driver, so that the tests do not need the real driver.
const BUILD_DRIVER_STUB: &str = "mkdir -p driver/lib64
echo 'int cuInit(unsigned flags) { return 77; }' |
    cc -xc - -shared -fPIC -Wl,-soname,libcuda.so.1 -o driver/lib64/libcuda.so.1";

fn check<'a>(report: &'a Value, name: &str) -> &'a Value {
    let mut checks = report["checks"].as_array().unwrap().iter();
    checks.find(|check| check["name"] == name).unwrap_or_else(|| panic!("no {name} in {report:#}"))
}

/// Returns the quoted path of a package, for use in a script.
fn package_path(report: &Value, name: &str) -> String {
    let mut packages = report["packages"].as_array().unwrap().iter();
    let found = packages.find(|package| package["name"] == name);
    found.unwrap_or_else(|| panic!("no {name} in {report:#}"))["path"].to_string()
}

/// Lists the compilation units in the library's debug package.
fn debug_units(lib: &Library, report: &Value) -> String {
    let debug = package_path(report, "libtiny1-dbgsym");
    lib.sh(&format!(
        "rm -rf debug; dpkg-deb -x {debug} debug
        find debug -name '*.debug' | xargs readelf --debug-dump=info --dwarf-depth=1 2>/dev/null"
    ))
}

/// Returns a `verify.run` key whose test expects `tiny_side` to return `side`, and expects the stub
/// of the driver to be called.
fn smoke_test(side: u32) -> String {
    let program = format!(
        "int tiny_side(void), tiny_start(int *); \
         int main(void) {{ return tiny_side() != {side} || tiny_start(0) != 77; }}"
    );
    format!("run = [\"echo '{program}' >t.c; cc t.c -ltiny; ./a.out\"]")
}

#[test]
fn cuda_with_cmake_goes_from_init_to_a_release_and_never_gets_stale_host_code() {
    let lib = Library::new();
    lib.write("lib/tiny.h", "#include <cuda_runtime_api.h>\nint tiny_start(int *result);\n");
    let files =
        [("CMakeLists.txt", CMAKE), ("tiny-config.cmake", CMAKE_PACKAGE), ("kernel.cu", KERNEL)];
    lib.use_build_system(&files, "");
    // cmake is also outside /usr, like the wrapper script that pip installs.
    lib.write("venv/bin/cmake", "#!/bin/sh\nexec /usr/bin/cmake \"$@\"\n");
    lib.sh(&format!(
        "chmod +x venv/bin/cmake; cd lib; PATH=$PWD/../venv/bin:{CUDA}/bin:$PATH $DEBWRIGHT init
        (echo \"state_dir = 'state'\"; cat config.toml) >../config.toml; rm config.toml"
    ));
    let config: toml::Value = toml::from_str(&lib.read("config.toml")).unwrap();
    let project = serde_json::to_value(&config["project"]["lib"]).unwrap();
    assert_eq!(project["package"]["external"], json!(["libcuda.so.1", "libcudart.so.12"]));
    assert_eq!(project["build"]["read_only"].as_array().unwrap().len(), 2, "{project:#}");

    let first = lib.release("");
    assert_eq!(first["warnings"], json!([]));
    for name in ["depends", "load", "develop"] {
        assert_eq!(check(&first, name)["status"], "passed", "{first:#}");
    }
    let control = lib.sh(&format!("dpkg-deb -f {}", package_path(&first, "libtiny1")));
    assert!(control.contains("Depends: libc6"), "{control}");
    assert!(debug_units(&lib, &first).contains("kernel.cu"));

    lib.sh(BUILD_DRIVER_STUB);
    lib.set("project.lib.verify", &format!("read_only = ['driver']\n{}", smoke_test(11)));
    assert_eq!(cache(&lib.release("--force")), &json!({ "hits": 1, "misses": 1 }));

    lib.push("Change only the host's side", "sed -i 's/return 11/return 12/' kernel.cu");
    lib.edit("config.toml", &smoke_test(11), &smoke_test(12));
    assert_reproduces(&lib, &lib.release(""));
}

#[test]
fn cuda_drivers_need_package_external_and_other_undefined_symbols_still_fail() {
    let lib = Library::new();
    let makefile = "libtiny.so.1: kernel.cu
\tnvcc -Xcompiler -fPIC -shared -Xlinker -soname=$@ $(LDFLAGS) -o $@ kernel.cu \
-lcuda --cudart shared
install: libtiny.so.1
\tinstall -D -t $(DESTDIR)$(LIBDIR) libtiny.so.1
";
    lib.use_build_system(&[("Makefile", makefile), ("kernel.cu", KERNEL)], "");
    lib.set(
        "project.tiny.build",
        &format!("read_only = ['{CUDA}']\nenv.PATH = '{CUDA}/bin:/usr/bin'"),
    );
    let hint = "add \"libcuda.so.1\" to package.external";
    let external = lib.check_result("external");
    assert!(external.starts_with("failed") && external.contains(hint), "{external}");
    lib.run("release").exits(1).stderr_has(hint).stderr_has("add \"libcudart.so.12\"");

    lib.set("project.tiny.package", "external = ['libcuda.so.1', 'libcudart.so.12']");
    lib.run("check").ok();
    assert!(debug_units(&lib, &lib.release("")).contains("kernel"));

    let needs_driver = "run = ['LD_PRELOAD=libtiny.so.1 /bin/true']";
    lib.set("project.tiny.verify", needs_driver);
    lib.run("release --force").exits(1).stderr_has("add its directory to verify.read_only");
    lib.edit("config.toml", needs_driver, "");

    lib.append("lib/kernel.cu", "int forgotten(); int tiny_more() { return forgotten(); }\n");
    lib.push("Call what nobody defines", "");
    lib.run("release").exits(1).stderr_has("1 undefined symbol: forgotten()");
}

#[test]
fn hip_gets_the_default_flags_and_is_recompiled_if_host_or_device_code_changes() {
    let lib = Library::quick();
    let source = r#"#ifndef __OPTIMIZE__
#error our flags are missing
#endif
extern "C" __attribute__((host, device)) int tiny_side(void) {
#ifdef __HIP_DEVICE_COMPILE__
    return 100;
#else
    return 11;
#endif
}
__attribute__((device)) int on_device = 200;
"#;
    let makefile = "libtiny.so.1: kernel.o
\t$(CC) $(LDFLAGS) -shared -Wl,-soname,$@ -o $@ kernel.o
kernel.o: kernel.hip
\tclang++ $(HIPFLAGS) -nogpuinc -nogpulib --offload-arch=gfx906 -fPIC -x hip -c kernel.hip
install: libtiny.so.1
\tinstall -D -t $(DESTDIR)$(LIBDIR) libtiny.so.1
";
    lib.use_build_system(&[("Makefile", makefile), ("kernel.hip", source)], "");
    assert!(debug_units(&lib, &lib.release("")).contains("kernel.hip"));
    assert_eq!(cache(&lib.release("--force"))["hits"], 1);
    for edit in ["s/return 11/return 12/", "s/= 200/= 201/"] {
        lib.push("Change one side", &format!("sed -i '{edit}' kernel.hip"));
        assert_reproduces(&lib, &lib.release(""));
    }
}

#[test]
fn fortran_is_optimised_and_gets_debug_info() {
    let lib = Library::quick();
    let cmake = "cmake_minimum_required(VERSION 3.13)\nproject(tiny Fortran)
add_library(tiny SHARED sum.F90)\nset_target_properties(tiny PROPERTIES SOVERSION 1)
install(TARGETS tiny)\n";
    let source = "#ifndef __OPTIMIZE__\n\
        #error flags\n\
        #endif\n\
        integer function tiny_sum()\n\
        tiny_sum = OWN\n\
        end function\n";
    lib.use_build_system(
        &[("CMakeLists.txt", cmake), ("sum.F90", source)],
        "'-DCMAKE_Fortran_FLAGS=-DOWN=1'",
    );
    let units = debug_units(&lib, &lib.release(""));
    assert!(units.contains("./source/sum.F90"), "{units}");
}

#[test]
fn init_reports_a_missing_gpu_compiler() {
    let lib = Library::new();
    lib.use_build_system(&[("CMakeLists.txt", CMAKE)], "");
    let init = Ran::of(lib.debwright("init").current_dir(lib.path("lib"))).ok();
    init.stdout_has("the build needs nvcc").never_prints("asks for CUDAToolkit");
    assert!(lib.read("lib/config.toml").contains("external = [\"libcuda.so.1\"]"));
}
