// The record of a branch or a loop. A body shares the tables of the plan around it. Its
// instructions lie among the words, and its inputs and results are slots that the routine sets.
#pragma once

#include "lower/runtime/launches.h"

typedef struct {
  i32 operand;  // A pointer, or NOT_PRESENT if no body reads it.
  i32 bytes;    // Of a carry at the start, or of one row of a scanned operand.
} sp_body_operand;

// A control op is *open* if it cannot know the sizes of its results before it runs. Each result
// then lies in a buffer that grows. Otherwise the body writes where the plan around it says.
typedef struct {
  i32 memory;  // A pointer; or, if open, the slot that gets the result's address.
  i32 spare;   // A pointer, for a carry's other turn. NOT_PRESENT if it is updated in place.
  i32 bytes;   // Of one row of a stacked output.
  // The rest is for an open op.
  i32 capacity;
  sp_span sizes;               // Slots that get its dims, or those of one row.
  sp_span starts, next_sizes;  // What those slots hold before the first trip, and after the next.
  i32 uneven;                  // The message for rows that differ in shape.
} sp_control_result;

// The slots of one result inside a body. Only an open op needs more than the first.
typedef struct {
  i32 address, capacity, bytes;
  sp_span dims;
} sp_body_result;

typedef struct {
  // Where the plan around it has worked out the body's sizes: its checks, which are made once, and
  // a pointer to its workspace, whose address goes in the slot `base`. Or none, and NOT_PRESENT.
  sp_span checks;
  i32 workspace, base;
  sp_span instructions;
  sp_span inputs;  // The slot of each one's address.
  sp_span results;
} sp_body;

typedef enum { CONTROL_COND, CONTROL_SCAN, CONTROL_WHILE } sp_control_kind;

typedef struct {
  i32 kind, is_open;
  sp_span operands, results;
  sp_body bodies[2];
  i32 predicate, condition;  // A pointer to a bool; or, if that is NOT_PRESENT, a slot.
  i32 carries, scanned, is_reversed;
  i32 trips;  // A slot, which a `while` sets.
} sp_control_launch;
