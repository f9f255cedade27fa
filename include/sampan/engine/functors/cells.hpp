// Row-wise bodies for one time step of a recurrent cell, each beside its derivative. A row is a sequence.
#pragma once

#include <sampan/engine/functors/activations.hpp>
#include <sampan/engine/problems/row_wise.hpp>

namespace sampan::detail::functor {

/// The rows of one step. Gates stand side by side in a row, each `width` wide.
template <class C>
struct CellStep {
  Index width;
  const C* projected;  ///< the input's term of each gate; only going forward
  C* gates;            ///< the hidden state's terms, which the forward step replaces with the gates
  C* candidate;        ///< GRU: n
  C* reset_hidden;     ///< Paddle's GRU: r h
  const C* peepholes;  ///< LSTM, optional: [3, width], for i, f and o
  const C* old_hidden;
  const C* old_cell;
  C* hidden;
  C* cell;
};

/// The gradients of one step. A state's is the sum of what comes from outside and what the next step has left.
template <class C>
struct CellGradients {
  const C* hidden;
  const C* cell;
  const C* through_gates;  ///< left for h by the next step's gates
  C* carried;              ///< left for c, or in a GRU for h; this step replaces it
  C* projected;
  C* recurrent;  ///< PyTorch's GRU: of the hidden state's terms. Paddle's: of r h
};

/// Gates i, f, g, o.
template <class C>
struct LstmForward : CellStep<C> {
  template <class L, bool Whole>
  SAMPAN_HD void operator()(Index row, const ColumnRun<L, Whole>& run) const {
    const Index n = this->width;
    const C* const a = this->projected + 4 * n * row;
    const C* const peep = this->peepholes;
    C* const own = this->gates + 4 * n * row;
    const L old = run.load(this->old_cell + n * row);
    L i = run.load(a) + run.load(own);
    L f = run.load(a + n) + run.load(own + n);
    L o = run.load(a + 3 * n) + run.load(own + 3 * n);
    if (peep != nullptr) {
      i += run.load(peep) * old;
      f += run.load(peep + n) * old;
    }
    i = Sigmoid{}(i);
    f = Sigmoid{}(f);
    const L g = tanh(run.load(a + 2 * n) + run.load(own + 2 * n));
    const L c = f * old + i * g;
    if (peep != nullptr) o += run.load(peep + 2 * n) * c;
    o = Sigmoid{}(o);
    run.store(own, i);
    run.store(own + n, f);
    run.store(own + 2 * n, g);
    run.store(own + 3 * n, o);
    run.store(this->cell + n * row, c);
    run.store(this->hidden + n * row, o * tanh(c));
  }
};

template <class C>
struct LstmBackward : CellStep<C> {
  CellGradients<C> d;

  template <class L, bool Whole>
  SAMPAN_HD void operator()(Index row, const ColumnRun<L, Whole>& run) const {
    const Index n = this->width;
    const C* const own = this->gates + 4 * n * row;
    const C* const peep = this->peepholes;
    const L i = run.load(own);
    const L f = run.load(own + n);
    const L g = run.load(own + 2 * n);
    const L o = run.load(own + 3 * n);
    const L squashed = tanh(run.load(this->cell + n * row));
    const L dh = run.load(d.hidden + n * row) + run.load(d.through_gates + n * row);
    const L d_o = Sigmoid{}.backward(o, dh * squashed);
    L dc = run.load(d.cell + n * row) + run.load(d.carried + n * row) + Tanh{}.backward(squashed, dh * o);
    if (peep != nullptr) dc += d_o * run.load(peep + 2 * n);
    const L d_i = Sigmoid{}.backward(i, dc * g);
    const L d_f = Sigmoid{}.backward(f, dc * run.load(this->old_cell + n * row));
    L carried = dc * f;
    if (peep != nullptr) carried += d_i * run.load(peep) + d_f * run.load(peep + n);
    C* const da = d.projected + 4 * n * row;
    run.store(da, d_i);
    run.store(da + n, d_f);
    run.store(da + 2 * n, Tanh{}.backward(g, dc * i));
    run.store(da + 3 * n, d_o);
    run.store(d.carried + n * row, carried);
  }
};

/// PyTorch's cell, with gates r, z, n. The third place of `gates` keeps the hidden state's term.
template <class C>
struct GruForward : CellStep<C> {
  template <class L, bool Whole>
  SAMPAN_HD void operator()(Index row, const ColumnRun<L, Whole>& run) const {
    const Index n = this->width;
    const C* const a = this->projected + 3 * n * row;
    C* const own = this->gates + 3 * n * row;
    const L r = Sigmoid{}(run.load(a) + run.load(own));
    const L z = Sigmoid{}(run.load(a + n) + run.load(own + n));
    const L fresh = tanh(run.load(a + 2 * n) + r * run.load(own + 2 * n));
    run.store(own, r);
    run.store(own + n, z);
    run.store(this->candidate + n * row, fresh);
    run.store(this->hidden + n * row, fresh + z * (run.load(this->old_hidden + n * row) - fresh));
  }
};

template <class C>
struct GruBackward : CellStep<C> {
  CellGradients<C> d;

  template <class L, bool Whole>
  SAMPAN_HD void operator()(Index row, const ColumnRun<L, Whole>& run) const {
    const Index n = this->width;
    const C* const own = this->gates + 3 * n * row;
    const L r = run.load(own);
    const L z = run.load(own + n);
    const L fresh = run.load(this->candidate + n * row);
    const L dh = run.load(d.hidden + n * row) + run.load(d.through_gates + n * row) + run.load(d.carried + n * row);
    const L d_n = Tanh{}.backward(fresh, dh * (1 - z));
    const L d_z = Sigmoid{}.backward(z, dh * (run.load(this->old_hidden + n * row) - fresh));
    const L d_r = Sigmoid{}.backward(r, d_n * run.load(own + 2 * n));
    C* const da = d.projected + 3 * n * row;
    C* const dg = d.recurrent + 3 * n * row;
    run.store(da, d_r);
    run.store(dg, d_r);
    run.store(da + n, d_z);
    run.store(dg + n, d_z);
    run.store(da + 2 * n, d_n);
    run.store(dg + 2 * n, d_n * r);
    run.store(d.carried + n * row, dh * z);
  }
};

// Paddle's GRU resets the hidden state before its product, so each step has two halves. `gates` holds r and z alone.

template <class C>
struct ResetGatesForward : CellStep<C> {
  template <class L, bool Whole>
  SAMPAN_HD void operator()(Index row, const ColumnRun<L, Whole>& run) const {
    const Index n = this->width;
    const C* const a = this->projected + 3 * n * row;
    C* const own = this->gates + 2 * n * row;
    const L r = Sigmoid{}(run.load(a) + run.load(own));
    run.store(own, r);
    run.store(own + n, Sigmoid{}(run.load(a + n) + run.load(own + n)));
    run.store(this->reset_hidden + n * row, r * run.load(this->old_hidden + n * row));
  }
};

template <class C>
struct ResetGatesBackward : CellStep<C> {
  CellGradients<C> d;

  template <class L, bool Whole>
  SAMPAN_HD void operator()(Index row, const ColumnRun<L, Whole>& run) const {
    const Index n = this->width;
    const L r = run.load(this->gates + 2 * n * row);
    const L d_reset = run.load(d.recurrent + n * row);
    run.store(d.projected + 3 * n * row, Sigmoid{}.backward(r, d_reset * run.load(this->old_hidden + n * row)));
    run.store(d.carried + n * row, run.load(d.carried + n * row) + d_reset * r);
  }
};

/// `candidate` comes in as the term of r h.
template <class C>
struct BlendForward : CellStep<C> {
  template <class L, bool Whole>
  SAMPAN_HD void operator()(Index row, const ColumnRun<L, Whole>& run) const {
    const Index n = this->width;
    const L old = run.load(this->old_hidden + n * row);
    const L fresh = tanh(run.load(this->projected + 3 * n * row + 2 * n) + run.load(this->candidate + n * row));
    run.store(this->candidate + n * row, fresh);
    run.store(this->hidden + n * row, old + run.load(this->gates + 2 * n * row + n) * (fresh - old));
  }
};

template <class C>
struct BlendBackward : CellStep<C> {
  CellGradients<C> d;

  template <class L, bool Whole>
  SAMPAN_HD void operator()(Index row, const ColumnRun<L, Whole>& run) const {
    const Index n = this->width;
    const L z = run.load(this->gates + 2 * n * row + n);
    const L fresh = run.load(this->candidate + n * row);
    const L dh = run.load(d.hidden + n * row) + run.load(d.through_gates + n * row) + run.load(d.carried + n * row);
    C* const da = d.projected + 3 * n * row;
    run.store(da + n, Sigmoid{}.backward(z, dh * (fresh - run.load(this->old_hidden + n * row))));
    run.store(da + 2 * n, Tanh{}.backward(fresh, dh * z));
    run.store(d.carried + n * row, dh * (1 - z));
  }
};

}  // namespace sampan::detail::functor
