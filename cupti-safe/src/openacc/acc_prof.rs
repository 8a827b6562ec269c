//! The profiling interface of the OpenACC standard, as GCC's runtime has it.

use std::ffi::{c_char, c_int, c_void};
use std::sync::Mutex;

use super::Event;
use crate::activity::OpenAccAction as Action;
use crate::{Name, ThreadId, Timestamp, ffi};

type Callback = unsafe extern "C" fn(*const ProfInfo, *const EventInfo, *const c_void);
pub(super) type Register = unsafe extern "C" fn(event: c_int, Callback, how: c_int);

/// The standard's number for each action's start, and for its end if it lasts a while.
const ACTIONS: [(Action, c_int, Option<c_int>); 15] = [
    (Action::DEVICE_INIT, 1, Some(2)),
    (Action::DEVICE_SHUTDOWN, 3, Some(4)),
    (Action::RUNTIME_SHUTDOWN, 5, None),
    (Action::CREATE, 6, None),
    (Action::DELETE, 7, None),
    (Action::ALLOCATE, 8, None),
    (Action::FREE, 9, None),
    (Action::ENTER_DATA, 10, Some(11)),
    (Action::EXIT_DATA, 12, Some(13)),
    (Action::UPDATE, 14, Some(15)),
    (Action::COMPUTE, 16, Some(17)),
    (Action::LAUNCH, 18, Some(19)),
    (Action::UPLOAD, 20, Some(21)),
    (Action::DOWNLOAD, 22, Some(23)),
    (Action::WAIT, 24, Some(25)),
];

const DEVICE_HOST: c_int = 2;

/// The beginning of `acc_prof_info`.
#[repr(C)]
pub(super) struct ProfInfo {
    event: c_int,
    _size_and_version: [c_int; 2],
    device_type: c_int,
    _device_and_thread: [c_int; 2],
    _queues: [isize; 2],
    file: *const c_char,
    _function: *const c_char,
    line: c_int,
}

/// The beginning of `acc_event_info`. Only launches and data have a name, and only
/// data has bytes.
#[repr(C)]
pub(super) struct EventInfo {
    _event_and_construct: [c_int; 3],
    implicit: c_int,
    _for_tools: *const c_void,
    name: *const c_char,
    bytes: usize,
}

/// This is `None` while no trace is running.
static EVENTS: Mutex<Option<Vec<Event>>> = Mutex::new(None);

/// # Safety
///
/// `register` is GCC's `acc_prof_register`.
pub(super) unsafe fn listen(register: Register) {
    const ADD_CALLBACK: c_int = 0;
    for (_, start, end) in ACTIONS {
        for event in [start].into_iter().chain(end) {
            // SAFETY: the caller keeps the contract above. The callback can run on any thread, at
            // any time.
            unsafe { register(event, on_event, ADD_CALLBACK) };
        }
    }
}

/// Keeps the events from its start until it is dropped. Only a running trace has one.
#[derive(Debug)]
pub(super) struct Recording(());

impl Recording {
    pub fn start() -> Self {
        *ffi::lock(&EVENTS) = Some(Vec::new());
        Self(())
    }

    pub fn finish(self) -> Vec<Event> {
        ffi::lock(&EVENTS).take().unwrap_or_default()
    }
}

impl Drop for Recording {
    fn drop(&mut self) {
        *ffi::lock(&EVENTS) = None;
    }
}

unsafe extern "C" fn on_event(info: *const ProfInfo, details: *const EventInfo, _: *const c_void) {
    let (now, thread_id) = (Timestamp::now().ok(), ThreadId::current());
    let mut events = ffi::lock(&EVENTS);
    // SAFETY: the runtime passes this struct, which lasts until we return.
    let (Some(events), Some(info)) = (events.as_mut(), unsafe { info.as_ref() }) else {
        return;
    };
    for (action, start, end) in ACTIONS {
        if info.event == start {
            // SAFETY: the runtime passes the details of this action, for as long.
            let event = unsafe { describe(action, info, details) };
            events.push(Event {
                start: now,
                end: now.filter(|_| end.is_none()),
                ..event
            });
        } else if Some(info.event) == end {
            let is_open = |event: &&mut Event| {
                (event.action, event.thread_id, event.end) == (action, thread_id, None)
            };
            if let Some(event) = events.iter_mut().rfind(is_open) {
                event.end = now;
            }
        }
    }
}

/// # Safety
///
/// `details` is what the runtime passed for an event of this action.
unsafe fn describe(action: Action, info: &ProfInfo, details: *const EventInfo) -> Event {
    let is_data = matches!(
        action,
        Action::CREATE
            | Action::DELETE
            | Action::ALLOCATE
            | Action::FREE
            | Action::UPLOAD
            | Action::DOWNLOAD
    );
    // SAFETY: the caller keeps the contract above. Each field is read only for the actions that
    // have it, and each string is null or ends in a zero byte.
    unsafe {
        let text = |text| Some(Name::from_ptr(text).if_any()?.text().into_owned());
        Event {
            action,
            thread_id: ThreadId::current(),
            start: None,
            end: None,
            level: 0,
            is_implicit: (*details).implicit != 0,
            is_on_host: info.device_type == DEVICE_HOST,
            file: text(info.file).map(Into::into),
            line: info.line.try_into().ok().filter(|&line| line > 0),
            name: (is_data || action == Action::LAUNCH)
                .then(|| text((*details).name))
                .flatten(),
            bytes: is_data
                .then(|| (*details).bytes as u64)
                .filter(|&bytes| bytes != u64::MAX),
        }
    }
}
