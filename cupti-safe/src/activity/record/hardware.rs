//! Records of a GPU's condition, and of its interruptions.

use cupti_sys::*;

use crate::{ContextId, DeviceId};

view! {
    /// One reading of a GPU's sensors.
    #[doc(alias = "CUpti_ActivityEnvironment")]
    pub struct Environment: CUpti_ActivityEnvironment + instant {
        /// Returns the GPU.
        pub fn device_id(deviceId) -> DeviceId { DeviceId(deviceId) }
        /// Returns what was read, or `None` for a sensor that has no variant here.
        pub fn reading(environmentKind, data) -> Option<SensorReading> {
            Some(match (CUpti_ActivityEnvironmentKind(environmentKind), data) {
                (CUPTI_ACTIVITY_ENVIRONMENT_SPEED, [sm_mhz, memory_mhz, _, _, throttle_reasons]) => {
                    SensorReading::Clocks { sm_mhz, memory_mhz, throttle_reasons }
                }
                (CUPTI_ACTIVITY_ENVIRONMENT_TEMPERATURE, [celsius, ..]) => {
                    SensorReading::Temperature { celsius }
                }
                (CUPTI_ACTIVITY_ENVIRONMENT_POWER, [milliwatts, limit_milliwatts, ..]) => {
                    SensorReading::Power { milliwatts, limit_milliwatts }
                }
                (CUPTI_ACTIVITY_ENVIRONMENT_COOLING, [percent, ..]) => SensorReading::Fan { percent },
                _ => return None,
            })
        }
    }
}

/// What an [`Environment`] record has read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SensorReading {
    /// The clocks.
    #[non_exhaustive]
    Clocks {
        /// The SMs' clock.
        sm_mhz: u32,
        /// The memory's clock.
        memory_mhz: u32,
        /// The reasons why the clocks are not faster, as the `CUPTI_CLOCKS_THROTTLE_REASON_*` bits.
        throttle_reasons: u32,
    },
    /// The chip's temperature.
    #[non_exhaustive]
    Temperature {
        /// The temperature, in degrees.
        celsius: u32,
    },
    /// The board's power.
    #[non_exhaustive]
    Power {
        /// The power that the board draws.
        milliwatts: u32,
        /// The power that the board may draw.
        limit_milliwatts: u32,
    },
    /// The fan's speed.
    #[non_exhaustive]
    Fan {
        /// The speed, as a percentage of the greatest.
        percent: u32,
    },
}

view! {
    /// A block was set aside or resumed, so that a kernel could wait for its children.
    #[doc(alias = "CUpti_ActivityPreemption")]
    pub struct Preemption: CUpti_ActivityPreemption + instant {
        /// Returns whether the block was resumed, not set aside.
        pub fn is_resumed(preemptionKind) -> bool {
            preemptionKind == CUPTI_ACTIVITY_PREEMPTION_KIND_RESTORE.0
        }
        /// Returns the driver's number for the block's grid.
        pub fn grid_id(gridId) -> i64 { gridId }
        /// Returns the block's index in that grid.
        pub fn block_index(blockX, blockY, blockZ) -> [u32; 3] { [blockX, blockY, blockZ] }
    }
}

view! {
    /// A GPU that is shared by time began or ceased to run a context.
    #[doc(alias = "CUpti_ActivityComputeEngineCtxSwitch")]
    pub struct ContextSwitch: CUpti_ActivityComputeEngineCtxSwitch + instant {
        /// Returns the context.
        pub fn context_id(contextId) -> ContextId { ContextId(contextId) }
        /// Returns whether the context's turn began, not ended.
        pub fn is_switched_in(operationType) -> bool {
            operationType == CUPTI_COMPUTE_ENGINE_CTX_SWITCH_OPERATION_START.0
        }
    }
}

view! {
    /// Under confidential computing, a channel paused for its keys to be changed.
    #[doc(alias = "CUpti_ActivityConfidentialComputeRotation")]
    pub struct KeyRotation: CUpti_ActivityConfidentialComputeRotation + instant {
        /// Returns how far the change had come.
        pub fn step(eventType) -> RotationStep { RotationStep(eventType) }
        /// Returns the GPU.
        pub fn device_id(deviceId) -> DeviceId { DeviceId(deviceId) }
        /// Returns the channel's context.
        pub fn context_id(contextId) -> ContextId { ContextId(contextId) }
        /// Returns the hardware channel.
        pub fn channel_id(channelId) -> u32 { channelId }
    }
}

open_enum! {
    /// A step of a [`KeyRotation`].
    #[doc(alias = "CUpti_ConfidentialComputeRotationEventType")]
    pub struct RotationStep {
        BLOCKED = CUPTI_CONFIDENTIAL_COMPUTE_KEY_ROTATION_CHANNEL_BLOCKED => "blocked",
        DRAINED = CUPTI_CONFIDENTIAL_COMPUTE_KEY_ROTATION_CHANNEL_DRAINED => "drained",
        UNBLOCKED = CUPTI_CONFIDENTIAL_COMPUTE_KEY_ROTATION_CHANNEL_UNBLOCKED => "unblocked",
    }
}
