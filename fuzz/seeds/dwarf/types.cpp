// fuzz/run compiles this file into the seeds. It has each kind of type that the reader knows.
namespace gpu {
enum class Mode : long { Off = -1, On };
template <class... T> struct Box { int one; };
struct Tag {};
struct Base {
    virtual ~Base();
    virtual int get(int) = 0;
};
struct Node : Base, virtual Tag {
    Node(const Node &) = delete;
    int get(int) override;
    alignas(16) float grid[2][3];
    unsigned ready : 1, reserved : 7;
    union { double real; Box<Mode, char> *box; };
    int Node::*field;
    void (*callback)(Node &, ...);
};
struct Pair { float x; const long y; };
Base::~Base() {}
int Node::get(int value) { return value; }
Pair swap(Pair pair, Mode) { return pair; }
__thread Mode mode;
}
