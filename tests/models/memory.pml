/* Shared words behind a store buffer for each thread, so that a load may pass an earlier store, as
 * on x86. A model defines THREADS and WORDS first. With WITHOUT=n in the verifier's environment,
 * the model's step number n is left out, and the search must then find an error. */
byte WITHOUT;
bool ready;

byte word[WORDS];
chan buffer[THREADS] = [3] of { byte, byte };
byte buffered[THREADS * WORDS], newest[THREADS * WORDS];

#define AT(thread, address) ((thread) * WORDS + (address))
#define LOAD(thread, address) \
    (buffered[AT(thread, address)] -> newest[AT(thread, address)] : word[address])
#define DRAINED(thread) empty(buffer[thread])

inline store(thread, address, value)
{
    atomic {
        buffer[thread] ! address, value;
        buffered[AT(thread, address)]++;
        newest[AT(thread, address)] = value
    }
}

inline fence(thread, step)
{
    if
    :: WITHOUT == step
    :: WITHOUT != step -> DRAINED(thread)
    fi
}

#define exchange(thread, address, value, old) \
    atomic { DRAINED(thread); old = word[address]; word[address] = value }

active [THREADS] proctype processor()
{
    byte address, value;
    atomic {
        c_code { now.WITHOUT = (unsigned char)atoi(getenv("WITHOUT")); };
        ready = true
    }
end:
    do
    :: d_step {
        buffer[_pid] ? address, value;
        word[address] = value;
        buffered[AT(_pid, address)]--;
        newest[AT(_pid, address)] = (buffered[AT(_pid, address)] -> newest[AT(_pid, address)] : 0);
        address = 0;
        value = 0
    }
    od
}
