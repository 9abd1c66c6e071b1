// The program that a policy is linked into. It runs a thread from one step to the next, and keeps nothing:
// the thread's stack and heap come with each request and leave with the reply, and every value of shared
// memory is asked for. So devemu can go on from any state that it has seen, as often as it likes.
#include <devemu/policy.hpp>

#include "state.hpp"
#include "stepping.hpp"
#include "accesses.hpp"
#include "library.hpp"
#include "server.hpp"
