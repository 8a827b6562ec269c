//! Records of how GPUs are connected.

use std::slice;

use cupti_sys::*;

use super::RawRecord;
use crate::{DeviceId, Version};

view! {
    /// The NVLink connection between two devices, which may be several physical links.
    #[doc(alias = "CUpti_ActivityNvLink")]
    pub struct NvLink: CUpti_ActivityNvLink4 {
        /// Returns the generation of NVLink.
        pub fn generation(nvlinkVersion) -> u32 { nvlinkVersion }
        /// Returns the [`uuid`](super::DeviceInfo::uuid) of the GPU at each end, or `None` for an
        /// end that is a CPU's.
        pub fn device_uuids(typeDev0, idDev0, typeDev1, idDev1) -> [Option<[u8; 16]>; 2] {
            let ends = [(typeDev0, idDev0), (typeDev1, idDev1)];
            ends.map(|(kind, uuid)| (kind == CUPTI_DEV_TYPE_GPU.0).then_some(uuid))
        }
        /// Returns how many physical links the connection has.
        pub fn link_count(physicalNvLinkCount) -> u32 { physicalNvLinkCount }
        /// Returns whether one GPU can reach the other's memory through it.
        pub fn has_peer_access(flag) -> bool { flag & CUPTI_LINK_FLAG_PEER_ACCESS.0 != 0 }
    }
}

/// The two layouts of the one record that changed other than by growing: 13.2 replaced its arrays
/// of ports with pointers, which moved the fields after them.
pub(super) enum NvLinkLayout {
    Inline(CUpti_ActivityNvLink4),
    Pointers(CUpti_ActivityNvLink5),
}

impl NvLinkLayout {
    pub fn of(raw: RawRecord) -> Option<Self> {
        if raw.version() >= Version::new(13, 2) {
            raw.whole().map(Self::Pointers)
        } else {
            raw.whole().map(Self::Inline)
        }
    }
}

/// These methods return `None` only for a record that is cut short.
impl NvLink<'_> {
    /// Returns the connection's bandwidth.
    pub fn bytes_per_second(&self) -> Option<u64> {
        let kilobytes = match NvLinkLayout::of(self.0)? {
            NvLinkLayout::Inline(link) => link.bandwidth,
            NvLinkLayout::Pointers(link) => link.bandwidth,
        };
        Some(kilobytes.saturating_mul(1000))
    }

    /// Returns whether the connection goes through an NVSwitch.
    pub fn has_switch(&self) -> Option<bool> {
        Some(match NvLinkLayout::of(self.0)? {
            NvLinkLayout::Inline(link) => link.nvswitchConnected != 0,
            NvLinkLayout::Pointers(link) => link.nvswitchConnected != 0,
        })
    }

    /// Returns the ports that the connection uses at each end, as far as CUPTI knows them.
    pub fn ports(&self) -> Option<[Vec<u32>; 2]> {
        let count = self.link_count() as usize;
        Some(match NvLinkLayout::of(self.0)? {
            NvLinkLayout::Inline(link) => [link.portDev0, link.portDev1].map(|ports| {
                let ports = ports.into_iter().take(count);
                ports.filter_map(|port| port.try_into().ok()).collect()
            }),
            NvLinkLayout::Pointers(link) => [link.portDev0, link.portDev1].map(|ports| {
                // SAFETY: a record's arrays live as long as the record does.
                let ports = unsafe { ports_at(ports, count) };
                ports
                    .iter()
                    .copied()
                    .filter(|&port| port != u32::MAX)
                    .collect()
            }),
        })
    }
}

/// # Safety
///
/// `ports` is null, or has `count` elements that live for `'a`.
pub(super) unsafe fn ports_at<'a>(ports: *const u32, count: usize) -> &'a [u32] {
    if ports.is_null() {
        return &[];
    }
    // SAFETY: the caller keeps the contract above.
    unsafe { slice::from_raw_parts(ports, count) }
}

view! {
    /// A GPU or a bridge on the PCI Express bus.
    #[doc(alias = "CUpti_ActivityPcie")]
    pub struct Pcie: CUpti_ActivityPcie {
        /// Returns the GPU, or `None` for a bridge.
        pub fn device_id(type_, id) -> Option<DeviceId> {
            (type_ == CUPTI_PCIE_DEVICE_TYPE_GPU.0).then_some(DeviceId(id))
        }
        /// Returns the bus that a bridge leads to, or `None` for a GPU.
        pub fn secondary_bus(type_, attr) -> Option<u16> {
            let [low, high, ..] = attr;
            (type_ == CUPTI_PCIE_DEVICE_TYPE_BRIDGE.0).then_some(u16::from_ne_bytes([low, high]))
        }
        /// Returns the PCI domain.
        pub fn domain(domain) -> u32 { domain }
        /// Returns the bus that the device sits on.
        pub fn upstream_bus(upstreamBus) -> u16 { upstreamBus }
        /// Returns the generation of PCI Express.
        pub fn generation(pcieGeneration) -> u16 { pcieGeneration }
        /// Returns how many lanes the device has.
        pub fn lane_count(linkWidth) -> u16 { linkWidth }
        /// Returns each lane's rate.
        pub fn megatransfers_per_second(linkRate) -> u16 { linkRate }
    }
}
