//! The GPUs of systems on a chip, which the device tree describes and no PCI bus shows.

use muster_proto::v1::GpuDevice;

use crate::host::{Dir, Fault, Look, tidy};

/// How device trees name a GPU's node, as in "17000000.gpu".
const NODE_NAMES: &[&str] = &["gpu", "ga10b", "gv11b", "gp10b", "gm20b", "mali", "v3d"];

/// By the start of a `compatible` string: vendor, product, family and CUDA compute capability.
const MODELS: &[(&str, [&str; 4])] = &[
    ("nvidia,ga10b", ["NVIDIA", "NVIDIA Orin", "ampere", "8.7"]),
    ("nvidia,gv11b", ["NVIDIA", "NVIDIA Xavier", "volta", "7.2"]),
    ("nvidia,gp10b", ["NVIDIA", "NVIDIA Tegra X2", "pascal", "6.2"]),
    ("nvidia,gm20b", ["NVIDIA", "NVIDIA Tegra X1", "maxwell", "5.3"]),
    ("nvidia,", ["NVIDIA", "NVIDIA Tegra", "", ""]),
    ("arm,mali", ["ARM", "ARM Mali", "", ""]),
    ("qcom,adreno", ["Qualcomm", "Qualcomm Adreno", "", ""]),
    ("brcm,", ["Broadcom", "Broadcom VideoCore", "", ""]),
    ("img,", ["Imagination", "Imagination PowerVR", "", ""]),
    ("vivante,", ["Vivante", "Vivante GC", "", ""]),
    ("apple,agx", ["Apple", "Apple AGX", "", ""]),
];

pub fn gpus(look: &Look) -> Result<Vec<GpuDevice>, Fault> {
    let is_gpu =
        |name: &str| name.rsplit(['.', ':']).next().is_some_and(|it| NODE_NAMES.contains(&it));
    let dirs = look.root().devices_if_any("sys/bus/platform/devices", is_gpu)?;
    Ok(dirs.iter().filter_map(gpu).collect())
}

fn gpu(dir: &Dir) -> Option<GpuDevice> {
    // Several names with a NUL between them, the most exact first.
    let compatible = dir.parsed("of_node/compatible", |text| Some(text.to_owned()))?;
    let is_listed = |start: &str| compatible.split('\0').any(|name| name.starts_with(start));
    let (_, model) = MODELS.iter().find(|(start, _)| is_listed(start))?;
    let [vendor, product, family, compute_capability] = model.map(String::from);
    let driver = dir.link("driver");
    Some(GpuDevice {
        address: tidy(&dir.name),
        vendor,
        product,
        family,
        compute_capability,
        integrated: true,
        driverless: driver.is_none(),
        driver: driver.unwrap_or_default(),
        ..GpuDevice::default()
    })
}
