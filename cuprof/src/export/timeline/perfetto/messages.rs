//! The few of Perfetto's protocol buffers that we write, with only the fields that we use.
//!
//! Its reference is at <https://perfetto.dev/docs/reference/trace-packet-proto>.

use prost::Message;

/// A file is any number of these.
#[derive(Message)]
pub struct Trace {
    #[prost(message, optional, tag = "1")]
    pub packet: Option<Packet>,
}

#[derive(Message)]
pub struct Packet {
    #[prost(uint32, tag = "10")]
    pub sequence: u32,
    #[prost(message, optional, tag = "12")]
    pub interned: Option<Interned>,
    #[prost(uint32, tag = "13")]
    pub flags: u32,
    #[prost(message, optional, tag = "60")]
    pub track: Option<TrackDescriptor>,
}

/// The tags of the fields that are encoded one by one, to write an event quickly.
pub const TRACE_PACKET: u32 = 1;
pub const PACKET_TIMESTAMP: u32 = 8;
pub const PACKET_SEQUENCE: u32 = 10;
pub const PACKET_EVENT: u32 = 11;
pub const PACKET_FLAGS: u32 = 13;
pub const EVENT_ANNOTATIONS: u32 = 4;

/// With this flag, a packet has the interned texts before it forgotten.
pub const STARTS_AFRESH: u32 = 1;
/// With this flag, a packet may refer to interned texts.
pub const USES_INTERNED: u32 = 2;

#[derive(Message)]
pub struct TrackDescriptor {
    #[prost(uint64, tag = "1")]
    pub uuid: u64,
    #[prost(string, tag = "2")]
    pub name: String,
    #[prost(message, optional, tag = "3")]
    pub process: Option<ProcessDescriptor>,
    #[prost(uint64, tag = "5")]
    pub parent_uuid: u64,
    #[prost(message, optional, tag = "8")]
    pub counter: Option<()>,
}

#[derive(Message)]
pub struct ProcessDescriptor {
    #[prost(uint32, tag = "1")]
    pub pid: u32,
    #[prost(string, tag = "6")]
    pub name: String,
}

#[derive(Message)]
pub struct Event {
    #[prost(uint64, tag = "3")]
    pub category_id: u64,
    #[prost(message, repeated, tag = "4")]
    pub annotations: Vec<Annotation>,
    #[prost(uint32, tag = "9")]
    pub kind: u32,
    #[prost(uint64, tag = "10")]
    pub name_id: u64,
    #[prost(uint64, tag = "11")]
    pub track_uuid: u64,
    #[prost(double, optional, tag = "44")]
    pub counter_value: Option<f64>,
    #[prost(fixed64, optional, tag = "47")]
    pub starts_flow: Option<u64>,
    #[prost(fixed64, optional, tag = "48")]
    pub ends_flow: Option<u64>,
}

/// The kinds of [`Event`].
pub const BEGIN: u32 = 1;
pub const END: u32 = 2;
pub const INSTANT: u32 = 3;
pub const COUNTER: u32 = 4;

/// An annotation has one of the three values.
#[derive(Message)]
pub struct Annotation {
    #[prost(uint64, tag = "1")]
    pub name_id: u64,
    #[prost(uint64, optional, tag = "3")]
    pub integer: Option<u64>,
    #[prost(double, optional, tag = "5")]
    pub real: Option<f64>,
    #[prost(string, optional, tag = "6")]
    pub text: Option<String>,
}

/// Texts that are written once, and then known by their ids.
#[derive(Message)]
pub struct Interned {
    #[prost(message, repeated, tag = "1")]
    pub categories: Vec<Text>,
    #[prost(message, repeated, tag = "2")]
    pub names: Vec<Text>,
    #[prost(message, repeated, tag = "3")]
    pub annotation_names: Vec<Text>,
}

#[derive(Message)]
pub struct Text {
    #[prost(uint64, tag = "1")]
    pub id: u64,
    #[prost(string, tag = "2")]
    pub text: String,
}
