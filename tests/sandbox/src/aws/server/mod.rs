//! The way of a call: credentials, the log, faults, rate limits, the policy and paging, in that order.

pub mod faults;
pub mod http;
pub mod in_process;
pub mod injected;
pub mod limits;
mod omit;
pub mod paging;
mod read_back;
#[cfg(test)]
mod tests;

use std::{sync::Arc, time::Duration};

use axum::http::request::Parts;
use tokio::time::sleep;

use self::{faults::Effect, injected::Injected};
use super::{
    AwsError, Call,
    dispatch::dispatch,
    emulator::Emulator,
    error::Result,
    policy, queues,
    request::{Place, Request},
    wire,
};
use crate::{Tripwire, Write};

/// Listing every role with its policies is much slower than any other call.
const ROLE_LISTING_TIME: Duration = Duration::from_millis(200);

/// Takes the calls of one client.
#[derive(Clone)]
pub struct Server {
    pub emulator: Arc<Emulator>,
    pub tripwire: Option<Arc<Tripwire>>,
}

struct Response {
    status: u16,
    content_type: &'static str,
    body: Vec<u8>,
}

impl Response {
    fn bad_request() -> Self {
        Self { status: 400, content_type: "text/plain", body: Vec::new() }
    }
}

enum Outcome {
    Reply(Result),
    /// The client never hears it.
    Lost(Result),
    /// The client's connection breaks, and the call is applied this much later.
    Late(Duration),
}

impl Server {
    /// `None` if the connection breaks.
    async fn respond(&self, http: &Parts, body: &[u8]) -> Option<Response> {
        let emulator = &self.emulator;
        let decoded = wire::credential(http, body)
            .and_then(|credential| Some((wire::decode_request(credential.service, http, body)?, credential)));
        let Some(((action, params), credential)) = decoded else {
            emulator.violation(format!("the sandbox cannot read the request {} {}", http.method, http.uri));
            return Some(Response::bad_request());
        };
        let mut place = Place { account: emulator.account.clone(), region: credential.region.to_owned() };
        let session = emulator.sessions.identify(credential.access_key, &place);
        let credentials = session.check(credential.service, emulator.clock.now());
        place.account = session.account;
        let mut request = Request::new(credential.service, &action, &place, emulator.aliases.resolve(params));
        request.caller = Some(session.arn);
        request.user_agent = http.headers.get("user-agent").and_then(|agent| agent.to_str().ok()).map(Into::into);

        // In a task of its own, because AWS finishes a call whose client has gone.
        match tokio::spawn(self.clone().carry_out(request, credentials)).await {
            Ok(response) => response,
            Err(error) if error.is_cancelled() => None,
            Err(error) => {
                emulator.violation(format!("the sandbox crashed on {action}: {error}"));
                Some(Response::bad_request())
            }
        }
    }

    async fn carry_out(self, request: Request, credentials: Result<()>) -> Option<Response> {
        let (to_aws, back) = latencies(&self.emulator, &request);
        pause(to_aws).await;
        if request.action == "ReceiveMessage" {
            queues::long_poll(&self.emulator, &request).await;
        }
        let call = Call::arriving(&request);
        let response = match self.tripwire.filter(|_| call.is_write) {
            None => logged(&self.emulator, request, call, credentials).await,
            Some(tripwire) => {
                let write = Write::Aws(call.clone());
                let answer = logged(&self.emulator, request, call, credentials);
                // A reply that is lost may be that of a write which succeeded.
                let succeeded = |response: &Option<Response>| response.as_ref().is_none_or(|it| it.status == 200);
                tripwire.cross(&write, answer, succeeded).await.flatten()
            }
        };
        pause(back).await;
        response
    }
}

/// The time until a call takes effect, and from then until its reply arrives.
fn latencies(emulator: &Emulator, request: &Request) -> (Duration, Duration) {
    let typical = emulator.state.lock().settings.latency * if request.is_write() { 4 } else { 1 };
    let half = || typical.mul_f64(0.2 + 0.6 * fastrand::f64());
    let listing = if request.action == "GetAccountAuthorizationDetails" { ROLE_LISTING_TIME } else { Duration::ZERO };
    (half() + listing, half())
}

/// A sleep of no length would still wait for the timer's next millisecond.
async fn pause(duration: Duration) {
    if !duration.is_zero() {
        sleep(duration).await;
    }
}

async fn logged(emulator: &Arc<Emulator>, request: Request, call: Call, credentials: Result<()>) -> Option<Response> {
    let faults = if credentials.is_ok() { emulator.faults.hit_by(&call) } else { Vec::new() };
    let faulted_call = (!faults.is_empty()).then(|| call.clone());
    let position = {
        let mut log = emulator.log.lock();
        log.push(call);
        log.len() - 1
    };
    let outcome = match (credentials, faulted_call) {
        (Err(error), _) => Outcome::Reply(Err(error)),
        (Ok(()), None) => Outcome::Reply(answer(emulator, &request, &[])),
        (Ok(()), Some(call)) => with_faults(emulator, &request, &call, &faults).await,
    };
    match outcome {
        Outcome::Reply(reply) => {
            log_reply(emulator, position, &reply);
            let reply = reply.map(|result| emulator.aliases.apply(result));
            let status = reply.as_ref().map_or_else(|error| error.status, |_| 200);
            let (content_type, body) = wire::encode_reply(&request, reply);
            Some(Response { status, content_type, body })
        }
        Outcome::Lost(reply) => {
            log_reply(emulator, position, &reply);
            None
        }
        Outcome::Late(delay) => {
            let emulator = emulator.clone();
            tokio::spawn(async move {
                sleep(delay).await;
                log_reply(&emulator, position, &answer(&emulator, &request, &[]));
            });
            None
        }
    }
}

fn log_reply(emulator: &Emulator, position: usize, reply: &Result) {
    let call = &mut emulator.log.lock()[position];
    match reply {
        Ok(result) if call.is_write => call.reply = Some(result.clone()),
        Ok(_) => {}
        Err(error) => call.error = Some(error.code.clone()),
    }
}

async fn with_faults(emulator: &Emulator, request: &Request, call: &Call, faults: &[Arc<Injected>]) -> Outcome {
    for fault in faults {
        if !matches!(fault.effect(), Effect::HoldAfter | Effect::LoseReply) {
            fault.announce(call);
        }
        let goes_on = match fault.effect() {
            Effect::Error(error) => return Outcome::Reply(Err(error.clone())),
            Effect::Throttle => return Outcome::Reply(Err(limits::throttled(request.service))),
            Effect::LandLate(delay) => return Outcome::Late(*delay),
            Effect::Delay(delay) => {
                sleep(*delay).await;
                true
            }
            Effect::Hang => {
                fault.is_released().await;
                false
            }
            Effect::HoldBefore => fault.is_released().await,
            _ => true,
        };
        if !goes_on {
            return Outcome::Lost(Err(AwsError::new("NeverApplied", "the call was dropped")));
        }
    }
    let reply = answer(emulator, request, faults);
    for fault in faults {
        fault.announce(call);
        let heard = match fault.effect() {
            Effect::LoseReply => false,
            Effect::HoldAfter => fault.is_released().await,
            _ => true,
        };
        if !heard {
            return Outcome::Lost(reply);
        }
    }
    Outcome::Reply(reply)
}

fn answer(emulator: &Emulator, request: &Request, faults: &[Arc<Injected>]) -> Result {
    let speed = emulator.state.lock().settings.rate_limits;
    emulator.limits.lock().admit(request, speed)?;
    policy::authorise(&mut emulator.state.lock(), request)?;

    let shape = paging::Shape::under(faults.iter().map(|fault| fault.effect()));
    if let Some(page) = emulator.pages.lock().resume(request, shape) {
        return page;
    }
    let lag = faults.iter().map(|fault| fault.effect().choose_lag()).max().unwrap_or_default();
    let mut result = read_back::reshape(request, dispatch(emulator, request, lag)?);
    for fault in faults {
        match fault.effect() {
            Effect::Omit(text) => result = omit::omit(request, result, text)?,
            Effect::Rewrite(edit) => edit(&mut result),
            _ => {}
        }
    }
    emulator.pages.lock().begin(request, result, shape)
}
