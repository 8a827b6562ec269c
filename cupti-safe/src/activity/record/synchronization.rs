//! Records of waiting, and of CUDA events.

use crate::ids::if_known;
use crate::{ContextId, CorrelationId, DeviceId, EventId, StreamId, Timestamp};

view! {
    /// A call that waits, or that makes a stream wait. The times are the host's.
    #[doc(alias = "CUpti_ActivitySynchronization")]
    pub struct Synchronization: CUpti_ActivitySynchronization2 + timed {
        /// Returns who waited for what.
        pub fn wait(type_) -> WaitKind { WaitKind(type_) }
        /// Returns the context concerned.
        pub fn context_id(contextId) -> ContextId { ContextId(contextId) }
        /// Returns the stream that was waited for, or was made to wait.
        pub fn stream_id(streamId) -> Option<StreamId> { if_known(streamId).map(StreamId) }
        /// Returns the event that was waited for.
        pub fn event_id(cudaEventId) -> Option<EventId> { if_known(cudaEventId).map(EventId) }
        /// Returns the id of the API call that waited.
        pub fn correlation_id(correlationId) -> CorrelationId { CorrelationId(correlationId) }
    }
    since (12, 8) {
        /// Returns the [`CudaEvent::recording_id`] that a wait on an event was for.
        pub fn recording_id(cudaEventSyncId) -> Option<u64> { Some(cudaEventSyncId) }
    }
}

open_enum! {
    /// Who waited for what.
    #[doc(alias = "CUpti_ActivitySynchronizationType")]
    pub struct WaitKind {
        HOST_FOR_EVENT = CUPTI_ACTIVITY_SYNCHRONIZATION_TYPE_EVENT_SYNCHRONIZE => "host for event",
        HOST_FOR_STREAM = CUPTI_ACTIVITY_SYNCHRONIZATION_TYPE_STREAM_SYNCHRONIZE => "host for stream",
        HOST_FOR_CONTEXT = CUPTI_ACTIVITY_SYNCHRONIZATION_TYPE_CONTEXT_SYNCHRONIZE => "host for context",
        STREAM_FOR_EVENT = CUPTI_ACTIVITY_SYNCHRONIZATION_TYPE_STREAM_WAIT_EVENT => "stream for event",
    }
}

view! {
    /// A CUDA event was recorded in a stream.
    #[doc(alias = "CUpti_ActivityCudaEvent")]
    pub struct CudaEvent: CUpti_ActivityCudaEvent3 {
        /// Returns the event's id.
        pub fn event_id(eventId) -> EventId { EventId(eventId) }
        /// Returns the stream's context.
        pub fn context_id(contextId) -> ContextId { ContextId(contextId) }
        /// Returns the stream that the event was recorded in.
        pub fn stream_id(streamId) -> StreamId { StreamId(streamId) }
        /// Returns the API call that recorded the event.
        pub fn correlation_id(correlationId) -> CorrelationId { CorrelationId(correlationId) }
    }
    since (12, 8) {
        /// Returns the stream's GPU.
        pub fn device_id(deviceId) -> Option<DeviceId> { Some(DeviceId(deviceId)) }
        /// Returns when the GPU reached the event. That is `Some(None)` without
        /// [`Setting::EventTimes`](crate::activity::Setting::EventTimes).
        pub fn reached(deviceTimestamp) -> Option<Option<Timestamp>> { Some(Timestamp::if_known(deviceTimestamp)) }
        /// Returns the id that tells this recording from others of the same event.
        pub fn recording_id(cudaEventSyncId) -> Option<u64> { Some(cudaEventSyncId) }
    }
}
