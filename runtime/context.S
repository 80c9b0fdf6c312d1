/* context_make and context_switch, for x86-64 and aarch64. A switch saves only the registers that
 * a callee must preserve. */

.macro function name
    .globl \name
    .hidden \name
    .type \name, %function
    .p2align 4
\name:
.endm

    .text

#if defined(__x86_64__)

function context_make
    leaq -56(%rdi), %rax
    movq %rdx, 16(%rax)         /* r13: the argument */
    movq %rsi, 24(%rax)         /* r12: the entry */
    movq $0, 40(%rax)           /* rbp: ends the chain of frames */
    leaq context_begin(%rip), %rcx
    movq %rcx, 48(%rax)
    ret
    .size context_make, . - context_make

function context_switch
    pushq %rbp
    pushq %rbx
    pushq %r12
    pushq %r13
    pushq %r14
    pushq %r15
    movq %rsp, (%rdi)
    movq %rsi, %rsp
    popq %r15
    popq %r14
    popq %r13
    popq %r12
    popq %rbx
    popq %rbp
    popq %rcx
    jmp *%rcx                   /* a return would always be mispredicted */
    .size context_switch, . - context_switch

function context_begin
    .cfi_startproc
    .cfi_undefined rip          /* unwinders stop here */
    movq %r13, %rdi
    call *%r12
    ud2
    .cfi_endproc
    .size context_begin, . - context_begin

#elif defined(__aarch64__)

function context_make
    sub x0, x0, #160
    stp x1, x2, [x0, #0]        /* x19: the entry; x20: the argument */
    adr x3, context_begin
    stp xzr, x3, [x0, #80]      /* x29 ends the chain of frames; x30 */
    ret
    .size context_make, . - context_make

function context_switch
    sub sp, sp, #160
    stp x19, x20, [sp, #0]
    stp x21, x22, [sp, #16]
    stp x23, x24, [sp, #32]
    stp x25, x26, [sp, #48]
    stp x27, x28, [sp, #64]
    stp x29, x30, [sp, #80]
    stp d8, d9, [sp, #96]
    stp d10, d11, [sp, #112]
    stp d12, d13, [sp, #128]
    stp d14, d15, [sp, #144]
    mov x2, sp
    str x2, [x0]
    mov sp, x1
    ldp x19, x20, [sp, #0]
    ldp x21, x22, [sp, #16]
    ldp x23, x24, [sp, #32]
    ldp x25, x26, [sp, #48]
    ldp x27, x28, [sp, #64]
    ldp x29, x30, [sp, #80]
    ldp d8, d9, [sp, #96]
    ldp d10, d11, [sp, #112]
    ldp d12, d13, [sp, #128]
    ldp d14, d15, [sp, #144]
    add sp, sp, #160
    ret                         /* a jump would need a landing pad under BTI */
    .size context_switch, . - context_switch

function context_begin
    .cfi_startproc
    .cfi_undefined x30          /* unwinders stop here */
    mov x0, x20
    blr x19
    brk #0
    .cfi_endproc
    .size context_begin, . - context_begin

#else
#error "Leat's coroutines need x86-64 or aarch64"
#endif

    .section .note.GNU-stack, "", %progbits
