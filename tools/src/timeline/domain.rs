//! What a slice is of, in rocprofv3's terms.

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum Domain {
    Marker,
    Mpi,
    Hip,
    Hsa,
    Cuda,
    Kernel,
    Copy,
    /// A function in which samples have found a thread. It is no call.
    Samples,
}

/// The category of such a function.
pub(super) const SAMPLED: &str = "sampled.function";

/// An attribute whose values name slices, with their domain and the first cell of their rows.
pub(super) const CATEGORIES: [(&str, Domain, &str); 15] = [
    ("mpi.function", Domain::Mpi, "MPI_API"),
    ("rocm.api", Domain::Hip, "HIP_RUNTIME_API"),
    ("rocm.hip.compiler", Domain::Hip, "HIP_COMPILER_API"),
    ("rocm.hsa.core", Domain::Hsa, "HSA_CORE_API"),
    ("rocm.hsa.amd_ext", Domain::Hsa, "HSA_AMD_EXT_API"),
    ("rocm.hsa.image_ext", Domain::Hsa, "HSA_IMAGE_EXT_API"),
    ("rocm.hsa.finalize_ext", Domain::Hsa, "HSA_FINALIZE_EXT_API"),
    ("cupti.runtimeAPI", Domain::Cuda, "CUDA_RUNTIME_API"),
    ("cupti.driverAPI", Domain::Cuda, "CUDA_DRIVER_API"),
    ("rocm.kernel.name", Domain::Kernel, "KERNEL_DISPATCH"),
    ("cupti.kernel.name", Domain::Kernel, "KERNEL_DISPATCH"),
    ("rocm.activity", Domain::Copy, "MEMORY_COPY"),
    ("cupti.memcpy.kind", Domain::Copy, "MEMORY_COPY"),
    ("cupti.activity.kind", Domain::Copy, "MEMORY_COPY"),
    (SAMPLED, Domain::Samples, "SAMPLES"),
];

impl Domain {
    pub const ALL: [Domain; 8] = [
        Domain::Marker,
        Domain::Mpi,
        Domain::Hip,
        Domain::Hsa,
        Domain::Cuda,
        Domain::Kernel,
        Domain::Copy,
        Domain::Samples,
    ];

    /// The domain of a slice, and the first cell of its row.
    pub(super) fn of(category: &str, text: &str) -> (Domain, &'static str) {
        match CATEGORIES.into_iter().find(|(known, ..)| *known == category) {
            // LLNL Caliper need not record the names of kernels.
            Some((_, Domain::Copy, _)) if text.to_lowercase().contains("kernel") => {
                Domain::of("rocm.kernel.name", text)
            }
            Some((_, domain, label)) => (domain, label),
            None => (Domain::Marker, "MARKER_CORE_API"),
        }
    }

    /// Its name in the names of files. Summaries have it in capitals.
    pub fn name(self) -> &'static str {
        ["marker_api", "mpi_api", "hip_api", "hsa_api", "cuda_api", "kernel", "memory_copy", "samples"][self as usize]
    }

    pub fn title(self) -> String {
        if self == Domain::Kernel { "KERNEL_DISPATCH".to_owned() } else { self.name().to_uppercase() }
    }
}
