//! Faults in AWS, disasters in Kubernetes and hostile specs. Afterwards AWS and status have to be
//! what they would have been without them.

mod aws_faults;
mod hostile;
mod kubernetes;
mod orphans;
mod unknown_errors;
mod wrong_environment;
